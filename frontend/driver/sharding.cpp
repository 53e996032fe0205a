#include "frontend/driver/sharding.h"

#include <fmt/format.h>
#include <ingot/error.h>

namespace ingot::detail {
namespace {

template <class... Args> void need(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds)
    throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

} // namespace

void storeSharding(mlir::ModuleOp module, const Sharding& sharding) {
  using ir::kLastZeroStage, ir::kMostRanks;
  const int ranks = sharding.ranks;
  const int tensor = sharding.tensorParallel;
  const int experts = sharding.expertParallel;
  need(ranks >= 1 && ranks <= kMostRanks, "the ranks must be from 1 to {}, not {}", kMostRanks,
       ranks);
  need(sharding.zero >= 0 && sharding.zero <= kLastZeroStage,
       "the ZeRO stage must be from 0 to {}, not {}", kLastZeroStage, sharding.zero);
  need(tensor >= 1 && ranks % tensor == 0,
       "a tensor parallelism of {} does not divide the number of ranks, {}", tensor, ranks);
  need(experts >= 1 && ranks / tensor % experts == 0,
       "an expert parallelism of {} does not divide the number of data ranks, {}", experts,
       ranks / tensor);
  need(!sharding.sequenceParallel || tensor > 1,
       "sequence parallelism needs a tensor parallelism above 1");
  ir::kMesh.set(module, ranks / tensor / experts, experts, tensor);
  ir::kParallelism.set(module, sharding.zero, sharding.sequenceParallel,
                       sharding.reduction == Reduction::native,
                       static_cast<int64_t>(std::min<uint64_t>(sharding.bucketBytes, INT64_MAX)));
}

} // namespace ingot::detail
