// Chooses the ops that run on the host, once it is known which states lie there.
//
// The host may take only what it computes with the device's very bits. Such ops that hand tensors
// to each other form a cluster, roughly what will be one kernel, and a cluster goes to the side
// where fewer bytes must be moved for it. With the moments on the host, for example, Adam there
// moves a gradient and a weight down and a weight up, three tensors; on the device it moves four.
#pragma once

#include "ir/memory_space.h"

namespace ingot::passes {

/// Needs the reads and the writes in their states' places. Only an update sums in an order that
/// both sides keep.
void chooseSides(ir::Function entry, bool isUpdate);

/// A view that leaves out little. It has no side of its own: its operand moves instead.
bool followsOperand(mlir::Operation* op);
/// Looks through such views.
mlir::Value sourceOf(mlir::Value value);
/// A value that needs no memory, and that each side makes for itself.
bool isMadeAnywhere(mlir::Value value);

} // namespace ingot::passes
