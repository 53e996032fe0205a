// Programs of several ranks that have no kernels, and so serve either device.
#pragma once

#include "runtime/base/ordered_route.h"
#include "tests/runtime/toy_builder.h"

#include <ingot/ranks.h>

namespace ingot::test {

inline ToyBuilder builderForAllRanks(bool onGpu) {
  format::ModuleT module;
  module.device = onGpu ? format::DeviceKind::Cuda : format::DeviceKind::Cpu;
  ToyBuilder builder(std::move(module));
  builder.program.modules.clear();
  builder.program.ranks = rankCount();
  return builder;
}

/// Makes `command` a collective.
inline void exchange(format::CommandT& command, format::CollectiveKind kind,
                     format::RankGroup group, std::vector<format::Transfer> transfers,
                     format::Element element = format::Element::F32,
                     format::Reducer reducer = format::Reducer::Sum) {
  format::CollectiveT collective;
  collective.kind = kind;
  collective.group = std::make_unique<format::RankGroup>(group);
  collective.element = element;
  collective.reducer = reducer;
  collective.transfers = std::move(transfers);
  command.stream = format::kCollectiveStream;
  command.action.Set(std::move(collective));
}

/// Makes the latest command, a reduce-scatter, an ordered sum.
inline void putInOrder(ToyBuilder& b, std::vector<format::Buffer> starts, OrderedRoute route) {
  auto& order = b.program.entries.back()->commands.back()->action.AsCollective()->order;
  order = std::make_unique<format::OrderT>();
  order->starts = std::move(starts);
  order->node_size = route.nodeSize;
  order->piece_bytes = route.pieceBytes;
  if (format::SpaceT& space = *b.program.spaces[0]; space.device == format::DeviceKind::Cuda)
    space.workspace_bytes = space.staging_bytes =
        (route.stagingBytes() + format::kCudaAlignment - 1) & -format::kCudaAlignment;
}

} // namespace ingot::test
