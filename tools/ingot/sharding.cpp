#include "tools/ingot/sharding.h"

#include <fmt/core.h>
#include <ingot/ranks.h>

#include <array>

namespace ingot::cli {

namespace {

constexpr int kLastZeroStage = 3;

} // namespace

FlagGroup ShardingFlags::group() {
  const auto setReduction = [this](const std::string& name) {
    layout.reduction =
        std::array{Reduction::ordered, Reduction::native}[parseChoice(name, {"ordered", "native"})];
  };
  const auto setBucket = [this](const std::string& size) {
    layout.bucketBytes = size == "0" ? 0 : parseBytes(size);
  };
  return {"Sharding",
          {
              {"--ranks", "W", "Plans or compiles for W ranks; a run takes its own from mpirun",
               whole(ranks, 1)},
              {"--zero", "0..3", "Shards 1 the optimizer's state, 2 gradients too, 3 weights too",
               whole(layout.zero, 0, kLastZeroStage)},
              {"--tensor-parallel", "N", "Ranks that share each layer's matrices",
               whole(layout.tensorParallel, 1)},
              {"--sequence-parallel", "", "They share the sequence between the layers too",
               toggle(layout.sequenceParallel), Arity::none},
              {"--expert-parallel", "N", "Data ranks over which the experts are spread",
               whole(layout.expertParallel, 1)},
              {"--reduction", "ordered|native",
               "With ordered, the default, the number of ranks changes no bit", setReduction},
              {"--bucket-size", "SIZE",
               fmt::format("Tensors travel together up to this; 0: alone (default: {})",
                           formatBytes(layout.bucketBytes)),
               setBucket},
          }};
}

Sharding ShardingFlags::planned() const {
  Sharding sharding = layout;
  sharding.ranks = ranks.value_or(1);
  return sharding;
}

Sharding ShardingFlags::launched() const {
  if (ranks && *ranks != rankCount())
    throw InputError(fmt::format("--ranks {0} only plans or compiles; to run on that many, start "
                                 "them with `mpirun -n {0}`",
                                 *ranks));
  Sharding sharding = layout;
  sharding.ranks = rankCount();
  return sharding;
}

} // namespace ingot::cli
