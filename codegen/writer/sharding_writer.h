// The IR's sharding in the terms of the program format.
#pragma once

#include "ir/sharding.h"
#include "runtime/format/format.h"

#include <memory>

namespace ingot::codegen {

std::unique_ptr<format::RankGroup> groupFor(ir::RankGroup group);

/// Null for a state that every rank holds whole.
std::unique_ptr<format::PartitionT> partitionFor(ir::StateOp state);

/// All but its transfers.
format::CollectiveT collectiveFor(ir::Collective op);

} // namespace ingot::codegen
