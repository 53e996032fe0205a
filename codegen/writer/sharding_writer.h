// The IR's sharding in the terms of the program format.
#pragma once

#include "ir/sharding.h"
#include "runtime/format/format.h"

#include <memory>

namespace ingot::codegen {

std::unique_ptr<format::RankGroup> groupFor(ir::RankGroup group);

/// Null for a state that every rank holds whole.
std::unique_ptr<format::PartitionT> partitionFor(ir::StateOp state);

/// For the collectives of one launch.
format::CollectiveT collectiveFor(llvm::ArrayRef<mlir::Operation*> launch);
/// What the ordered sums of a scheduled module need in a GPU's workspace.
uint64_t gpuStagingBytes(mlir::ModuleOp module);

} // namespace ingot::codegen
