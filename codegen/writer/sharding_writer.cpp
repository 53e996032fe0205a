#include "codegen/writer/sharding_writer.h"

#include "codegen/backend/backend.h"

#include <llvm/ADT/TypeSwitch.h>

namespace ingot::codegen {

std::unique_ptr<format::RankGroup> groupFor(ir::RankGroup group) {
  return std::make_unique<format::RankGroup>(group.stride, group.size);
}

std::unique_ptr<format::PartitionT> partitionFor(ir::StateOp state) {
  const ir::Partition source = ir::Partition::of(state);
  if (source.isWhole())
    return nullptr;
  auto partition = std::make_unique<format::PartitionT>();
  partition->shape = llvm::ArrayRef(source.shape);
  for (const ir::Split& own : source.splits) {
    format::SplitT& split = append(partition->splits);
    split.group = groupFor(own.group);
    split.axis = own.axis;
    split.segments = llvm::ArrayRef(own.segments);
  }
  if (source.shards)
    partition->shards = groupFor(*source.shards);
  if (source.summed)
    partition->summed = groupFor(*source.summed);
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
