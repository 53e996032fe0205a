// Which of a GPU program's two memory spaces a value lies in. An op runs where its results lie, and
// only a transfer takes an operand from the other side.
#pragma once

#include "ir/builder.h"
#include "ir/module.h"

#define GET_OP_CLASSES
#include "ir/ods/transfer.h.inc"

namespace ingot::ir {

/// In the order of a program's spaces.
enum class Place : uint8_t { device, host };

Place placeOf(Operation* op);
/// An entry point's arguments are on the device.
Place placeOf(Value value);
void setPlace(Operation* op, Place place);

/// The error for an op that uses a value or a state, defined at `other`, of the other space.
mlir::LogicalResult refuseOtherSpace(Operation* op, mlir::Location other);

/// `x` in the space where it is not.
Term transfer(Builder& b, Value x);

} // namespace ingot::ir
