// Chooses the ops that run on the host, once it is known which states lie there.
//
// The host may take only what it computes with the device's very bits. Such ops that hand tensors
// to each other form a cluster, roughly what will be one kernel, and a cluster goes to the side
// where fewer bytes must be moved for it. With the moments on the host, for example, Adam there
// moves a gradient and a weight down and a weight up, three tensors; on the device it moves four.
#pragma once

#include "ir/memory_space.h"

namespace ingot::passes {

/// Needs every read and write placed in its state's memory space. Only an update's sums have the
/// same order on the device and the host.
void chooseSides(ir::Function entry, bool isUpdate);

/// Whether the op is a view that keeps most of its operand. Such a view has no memory space of its
/// own: its operand moves instead.
bool followsOperand(mlir::Operation* op);
/// Looks through such views.
mlir::Value sourceOf(mlir::Value value);
/// Whether a value needs no memory, so that the device and the host each compute it for themselves.
bool isMadeAnywhere(mlir::Value value);

} // namespace ingot::passes
