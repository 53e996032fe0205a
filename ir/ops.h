// The ingot dialect. Each op's meaning is written beside its definition, in ods/*.td.
#pragma once

#include "ir/attributes.h"
#include "ir/dimension_rule.h"
#include "ir/layout.h"

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/ImplicitLocOpBuilder.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include <optional>
#include <string>
#include <vector>

namespace ingot::ir {

using mlir::ArrayRef;
using mlir::Operation;
using mlir::SmallVector;
using mlir::Type;
using mlir::Value;

class Builder;
struct Array;
class Frame;
using Arrays = std::vector<Array>;
using Gradients = SmallVector<Value>;

/// A value together with the builder that extends it; builder.h has its operators.
class Term {
public:
  Term(Builder& builder, Value value) : builder_(&builder), value_(value) {}
  operator Value() const { return value_; }
  Builder& builder() const { return *builder_; }

private:
  Builder* builder_;
  Value value_;
};

enum class PrecisionClass : uint8_t {
  /// Computes in fp32.
  arithmetic,
  /// Moves elements of any type.
  movement,
  /// Takes and gives 16-bit tensors, and sums in fp32.
  contraction,
  /// Picks from a table: what it picks is rounded, and not the whole table.
  lookup,
  /// Rounds its operand.
  boundary,
};

struct PrecisionRule {
  PrecisionClass kind;
  /// The positions of a contraction's 16-bit operands, optional ones too, and results.
  SmallVector<unsigned, 4> halfOperands;
  SmallVector<unsigned, 4> halfResults;
};

/// How vmap turns a batch of equal ops into one.
enum class Batching : uint8_t {
  /// Every tensor gets a new axis 0.
  newAxis,
  /// The op has a fixed rank and its rows are independent, so the batch is folded into axis 0.
  intoRows,
  /// As `intoRows`, but operand 1 holds indices into the rows of operand 0.
  intoTable,
  /// A convolution, for which the batch becomes more groups.
  intoGroups,
  /// vmap.cpp has code for this op.
  special,
  /// Only passes make the op, so vmap never meets it.
  never,
};

struct Cost {
  /// Simple vector operations for each element that the op makes, or that it reduces.
  int operations = 0;
  /// Those of its matrix products. By convention, what a backward pass recomputes does not count.
  int64_t flops = 0;
  /// How many times as long as a plain matmul it takes for those flops.
  double slowdown = 1;
};

/// The groups along some axes of the mesh: each has `size` ranks that are `stride` apart.
struct RankGroup {
  int64_t positionOf(int64_t rank) const { return rank / stride % size; }
  /// The rank at `position` in the group of `rank`.
  int64_t member(int64_t rank, int64_t position) const {
    return rank + (position - positionOf(rank)) * stride;
  }

  int64_t stride = 1;
  int64_t size = 1;
};

/// The mesh of the module that is or holds `op`.
MeshAttr meshOf(Operation* op);

/// Each element of the result depends on the operands' elements at the same position alone.
template <class Op> class Pointwise : public mlir::OpTrait::TraitBase<Op, Pointwise> {};

/// The op's definition fixes every bit of its result, so all back ends agree and offload may run it
/// on the host. An op that a back end approximates, or sums in an order of its own, is not exact.
template <class Op> class Exact : public mlir::OpTrait::TraitBase<Op, Exact> {};

inline mlir::RankedTensorType typeOf(Value value) {
  return mlir::cast<mlir::RankedTensorType>(value.getType());
}
inline ArrayRef<int64_t> shapeOf(Value value) { return typeOf(value).getShape(); }
inline int64_t rankOf(Value value) { return typeOf(value).getRank(); }
inline int64_t countOf(Value value) { return typeOf(value).getNumElements(); }
inline Type elementOf(Value value) { return typeOf(value).getElementType(); }
inline bool isFloat(Value value) { return mlir::isa<mlir::FloatType>(elementOf(value)); }
inline bool isHalf(Type element) { return element.isFloat(16); }
inline bool isFp8(Type element) { return element.isFloat(8); }
/// Whether it is a float type that is only stored and converted, with no arithmetic of its own.
inline bool isNarrow(Type element) { return isHalf(element) || isFp8(element); }

/// What the sizes of an fp8 product must be multiples of, on a GPU's tensor cores.
inline constexpr int64_t kFp8Multiple = 16;

/// A boolean is stored in a byte.
inline int64_t bytesOf(Type element) { return (element.getIntOrFloatBitWidth() + 7) / 8; }
inline int64_t bytesOf(Value value) { return countOf(value) * bytesOf(elementOf(value)); }

/// The same axes once a new axis 0 stands before them.
inline Dims afterNewAxis(ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<4>(axes, [](int64_t axis) { return axis + 1; });
}

/// The one number that a constant holds everywhere, if `value` is such a constant.
std::optional<double> splatOf(Value value);

/// The derivative of an op that no `grad` can meet: an error, and no gradients.
Gradients refuseSecondDerivative(Operation* op);

/// Checks the two operands from which an op draws random bits.
mlir::LogicalResult verifyRandomKey(Operation* op, Value stream, Value site);

/// "[8,1024,768]"
std::string describe(ArrayRef<int64_t> shape);

} // namespace ingot::ir

// clang-format off
#include "ir/ods/interfaces.h.inc"
#define GET_OP_CLASSES
#include "ir/ods/attention.h.inc"
#define GET_OP_CLASSES
#include "ir/ods/collectives.h.inc"
#define GET_OP_CLASSES
#include "ir/ods/contraction.h.inc"
#define GET_OP_CLASSES
#include "ir/ods/elementwise.h.inc"
#define GET_OP_CLASSES
#include "ir/ods/indexing.h.inc"
#define GET_OP_CLASSES
#include "ir/ods/marks.h.inc"
#define GET_OP_CLASSES
#include "ir/ods/scan.h.inc"
#define GET_OP_CLASSES
#include "ir/ods/shape.h.inc"
#define GET_OP_CLASSES
#include "ir/ods/sources.h.inc"
#define GET_OP_CLASSES
#include "ir/ods/structure.h.inc"
// clang-format on

namespace ingot::ir {

/// Nothing for an op that is no primitive.
inline Cost costOf(Operation* op) {
  auto primitive = mlir::dyn_cast_or_null<Primitive>(op);
  return primitive ? primitive.cost() : Cost();
}

} // namespace ingot::ir
