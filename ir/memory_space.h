// Which of a GPU program's two memory spaces a value lies in. An op runs where its results lie, and
// only a transfer takes an operand from the other side.
#pragma once

#include "ir/builder.h"
#include "ir/module.h"

#define GET_OP_CLASSES
#include "ir/ods/transfer.h.inc"

namespace ingot::ir {

/// What to keep in the host's memory, stored in the module.
struct Offload {
  static Offload of(mlir::ModuleOp module);
  void storeIn(mlir::ModuleOp module) const;

  bool optimizer = false;
  bool gradients = false;
  bool parameters = false;
  bool activations = false;
};

/// In the order of a program's spaces.
enum class Place : uint8_t { device, host };

/// The mark of a state, and of an op's results, in the host's memory.
inline constexpr llvm::StringLiteral kHost = "ingot.host";
/// On the module: kStateBytes and kTransientBytes of the host's arena, if there is one.
inline constexpr llvm::StringLiteral kHostStateBytes = "ingot.host_state_bytes";
inline constexpr llvm::StringLiteral kHostTransientBytes = "ingot.host_transient_bytes";

Place placeOf(Operation* op);
/// An entry point's arguments are on the device.
Place placeOf(Value value);
void setPlace(Operation* op, Place place);

/// `x` in the space where it is not.
Term transfer(Builder& b, Value x);

} // namespace ingot::ir
