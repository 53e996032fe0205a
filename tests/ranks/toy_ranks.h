// Programs of several ranks that have no kernels, and so serve either device.
#pragma once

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

} // namespace ingot::test
