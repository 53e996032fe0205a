// A fusion as every back end sees it: a scalar body in arith and math, index maps for its loads and
// stores, and its reductions. The loops, the tiling and the threads are each back end's own.
#pragma once

#include "ir/analysis/indexing.h"

#include <memory>
#include <string>
#include <vector>

namespace ingot::codegen {

/// A pointer that the kernel receives: `offset` elements into an operand or a result of the fusion.
/// Offsets stay out of the code, so kernels that differ only in them are one kernel.
struct Argument {
  bool operator==(const Argument&) const = default;

  mlir::Value tensor;
  int64_t offset = 0;
};

/// What an argument of the scalar body stands for.
struct Leaf {
  enum class Kind : uint8_t {
    /// The element at `at` of an argument.
    load,
    /// The position `at` itself, as for an iota.
    position,
    /// A value that the back end computes: a reduction or the anchor's result.
    given,
  };

  Kind kind;
  unsigned argument = 0;
  ir::Layout at;
};

struct Store {
  /// The value in the body; null for a result of attention, which the back end stores itself.
  mlir::Value value;
  mlir::Type element;
  unsigned argument;
  ir::Layout at;
};

struct Reduction {
  ir::Reducer reducer;
  mlir::Value input;
  /// A given leaf.
  mlir::Value result;
};

/// In the order that every back end can keep, a row is summed as this many interleaved sums, which
/// then add up in a halving tree. It is a whole number of vectors on any CPU, and a warp on a GPU.
inline constexpr int64_t kRowSums = 32;

struct Kernel {
  static Kernel describe(ir::FusionOp fusion);

  /// Equal for two fusions if one piece of code serves both.
  std::string fingerprint() const;
  /// The bytes that the kernel reads and writes if it touches no element twice.
  uint64_t bytes() const;

  /// The reductions by sweep: each needs only the results of earlier sweeps.
  std::vector<std::vector<Reduction>> sweeps() const;
  /// For a reduction kernel: the stores with one element for each point, and those with one for
  /// each line.
  std::vector<Store> pointStores() const;
  std::vector<Store> lineStores() const;
  /// Whether a value is the result of a column reduction in a row kernel (see `ir::placeIn`). Its
  /// store is of neither kind above.
  bool crossesRows(mlir::Value value) const;

  const Leaf& leafOf(mlir::BlockArgument value) const { return leaves[value.getArgNumber()]; }
  /// The leaves that a value of the body is computed from.
  llvm::SmallVector<mlir::BlockArgument> leavesBehind(mlir::Value value) const;
  /// Loop-invariant code motion: `emit` gets each part of `value` that depends only on the bound
  /// axes, and must make it known.
  void forInvariants(mlir::Value value, llvm::function_ref<bool(mlir::Value)> isKnown,
                     llvm::function_ref<bool(size_t axis)> isBound,
                     llvm::function_ref<void(mlir::Value)> emit) const;
  /// The scalar for an operand of the anchor, or null for an absent one.
  mlir::Value input(mlir::Value anchorOperand) const { return anchorInputs.lookup(anchorOperand); }
  /// Where a result of attention goes, or null if nothing needs it.
  const Store* storeOf(mlir::Value anchorResult) const;

  ir::FusionKind kind = ir::FusionKind::loop;
  /// The fusion's space; without an anchor, it has as few axes as its index maps allow, but one.
  /// For a gradient of attention that sums its own `delta`, this and the axis are that reduction's.
  ir::Dims space;
  std::optional<int64_t> axis;

  std::vector<Argument> arguments;
  std::unique_ptr<mlir::Block> body;
  std::vector<Leaf> leaves;
  std::vector<Store> stores;
  /// Each reduction comes after those that it depends on.
  std::vector<Reduction> reductions;

  /// The product, gather, scatter, update or attention in the fusion, if any.
  mlir::Operation* anchor = nullptr;
  /// A scalar for each of the anchor's operands, over that operand's own shape. A matmul's bias and
  /// scales and a scatter's base are over `space`; the body applies the bias and the scales. The
  /// factors of a grouped_outer have its groups as a first axis, as a batched matmul's would.
  llvm::DenseMap<mlir::Value, mlir::Value> anchorInputs;
  /// The anchor is an update whose result lies where its base does, so only what changes is stored.
  bool updatesInPlace = false;
  /// A matmul's left operand is over the batch and these axes, as few as its index maps allow.
  ir::LeftAxes leftAxes;
  /// The two words of attention's random key, which no index changes.
  llvm::SmallVector<mlir::Value, 2> randomKey;
  /// The given leaf for the anchor's result, unrounded. Attention has none.
  mlir::Value anchorResult;
  /// For attention: which value each store holds.
  llvm::SmallVector<mlir::Value, 4> storedResults;
};

} // namespace ingot::codegen
