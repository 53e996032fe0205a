#include "codegen/writer/sharding_writer.h"

#include "codegen/backend/addresses.h"
#include "codegen/backend/backend.h"
#include "passes/plan/launch_time.h"
#include "runtime/base/ordered_route.h"

#include <llvm/ADT/TypeSwitch.h>

namespace ingot::codegen {
namespace {

OrderedRoute routeOf(llvm::ArrayRef<mlir::Operation*> sums) {
  int64_t bytes = 0;
  for (mlir::Operation* sum : sums)
    bytes += passes::exchangedBytes(sum);
  const ir::RankGroup group = mlir::cast<ir::Collective>(sums.front()).group();
  return orderedRoute(passes::clusterOf(sums.front()->getParentOfType<mlir::ModuleOp>()), bytes,
                      group.stride, group.size);
}

std::unique_ptr<format::OrderT> orderFor(llvm::ArrayRef<mlir::Operation*> sums) {
  auto order = std::make_unique<format::OrderT>();
  for (mlir::Operation* sum : sums)
    order->starts.push_back(bufferOf(mlir::cast<ir::OrderedSumOp>(sum).getStart()));
  const OrderedRoute route = routeOf(sums);
  order->node_size = route.nodeSize;
  order->piece_bytes = route.pieceBytes;
  return order;
}

} // namespace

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

format::CollectiveT collectiveFor(llvm::ArrayRef<mlir::Operation*> launch) {
  using enum format::CollectiveKind;
  auto op = mlir::cast<ir::Collective>(launch.front());
  format::CollectiveT collective;
  collective.group = groupFor(op.group());
  collective.element = elementFor(ir::elementOf(op->getResult(0)));
  collective.kind = llvm::TypeSwitch<mlir::Operation*, format::CollectiveKind>(op)
                        .Case([](ir::AllGatherOp) { return AllGather; })
                        .Case([](ir::AllToAllOp) { return AllToAll; })
                        .Case([](ir::ReduceScatterOp) { return ReduceScatter; })
                        .Case([&](ir::OrderedSumOp) {
                          collective.order = orderFor(launch);
                          return ReduceScatter;
                        })
                        .Case([&](ir::AllReduceOp reduce) {
                          // The two enums have one order.
                          collective.reducer = static_cast<format::Reducer>(reduce.getReducer());
                          return AllReduce;
                        });
  for (mlir::Operation* own : launch)
    collective.transfers.emplace_back(bufferOf(own->getOperand(0)), bufferOf(own->getResult(0)));
  return collective;
}

uint64_t gpuStagingBytes(mlir::ModuleOp module) {
  int64_t most = 0;
  for (ir::Function entry : module.getOps<ir::Function>()) {
    llvm::DenseMap<mlir::Attribute, llvm::SmallVector<mlir::Operation*>> launches;
    for (const ir::OrderedSumOp sum : entry.getOps<ir::OrderedSumOp>())
      launches[ir::kLaunch.of(sum)].push_back(sum);
    for (const auto& [launch, sums] : launches)
      most = std::max(most, routeOf(sums).stagingBytes());
  }
  return llvm::alignTo(most, format::kCudaAlignment);
}

} // namespace ingot::codegen
