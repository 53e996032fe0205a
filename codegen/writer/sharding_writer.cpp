#include "codegen/writer/sharding_writer.h"

#include "codegen/backend/backend.h"

#include <llvm/ADT/TypeSwitch.h>

namespace ingot::codegen {

std::unique_ptr<format::RankGroup> groupFor(ir::RankGroup group) {
  return std::make_unique<format::RankGroup>(group.stride, group.size);
}

std::unique_ptr<format::PartitionT> partitionFor(ir::StateOp state) {
  const ir::ShardingAttr sharding = ir::shardingOf(state);
  if (sharding.getSplits().empty() && sharding.getPartial() == ir::MeshAxes::none)
    return nullptr;
  const ir::MeshAttr mesh = ir::meshOf(state);
  auto partition = std::make_unique<format::PartitionT>();
  partition->shape = sharding.getShape();
  for (const ir::SplitAttr own : sharding.getSplits()) {
    if (own.isFlat()) {
      partition->shards = groupFor(mesh.group(own.getMeshAxes()));
      continue;
    }
    format::SplitT& split = append(partition->splits);
    split.group = groupFor(mesh.group(own.getMeshAxes()));
    split.axis = own.getAxis();
    split.segments = own.getSegments();
  }
  if (sharding.getPartial() != ir::MeshAxes::none)
    partition->summed = groupFor(mesh.group(sharding.getPartial()));
  return partition;
}

format::CollectiveT collectiveFor(ir::Collective op) {
  using enum format::CollectiveKind;
  format::CollectiveT collective;
  collective.group = groupFor(op.group());
  collective.element = elementFor(ir::elementOf(op->getResult(0)));
  collective.kind = llvm::TypeSwitch<mlir::Operation*, format::CollectiveKind>(op)
                        .Case([](ir::AllGatherOp) { return AllGather; })
                        .Case([](ir::AllToAllOp) { return AllToAll; })
                        .Case([](ir::ReduceScatterOp) { return ReduceScatter; })
                        .Case([&](ir::AllReduceOp reduce) {
                          // The two enums have one order.
                          collective.reducer = static_cast<format::Reducer>(reduce.getReducer());
                          return AllReduce;
                        });
  return collective;
}

} // namespace ingot::codegen
