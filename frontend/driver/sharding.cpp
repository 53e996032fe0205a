#include "frontend/driver/sharding.h"

#include "runtime/base/gpus.h"

#include <fmt/format.h>
#include <ingot/error.h>

namespace ingot::detail {
namespace {

template <class... Args> void need(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds)
    throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

void storePipelining(mlir::ModuleOp module, const Sharding& sharding) {
  const int stages = sharding.pipelineParallel;
  const bool interleaves = sharding.pipelineSchedule == PipelineSchedule::interleaved;
  need(sharding.pipelineSchedule <= PipelineSchedule::zeroBubble,
       "the pipeline's schedule must be 1f1b, interleaved or zero-bubble");
  need(stages > 1 || sharding.pipelineSchedule == PipelineSchedule::oneForwardOneBackward,
       "a pipeline's schedule needs a pipeline parallelism above 1");
  need(sharding.pipelineChunks == 0 || (interleaves && sharding.pipelineChunks >= 2),
       "only the interleaved schedule has chunks, at least 2 on each stage");
  const int64_t chunks = interleaves ? std::max(sharding.pipelineChunks, 2) : 1;
  need(stages * chunks <= ir::kMostChunks, "a pipeline can have {} chunks on all stages, not {}",
       ir::kMostChunks, stages * chunks);
  if (stages > 1)
    ir::kPipelining.set(module, chunks, sharding.pipelineSchedule == PipelineSchedule::zeroBubble);
}

} // namespace

void storeSharding(mlir::ModuleOp module, const Sharding& sharding) {
  using ir::kLastZeroStage, ir::kMostRanks;
  const int ranks = sharding.ranks;
  const int tensor = sharding.tensorParallel;
  const int context = sharding.contextParallel;
  const int stages = sharding.pipelineParallel;
  const int experts = sharding.expertParallel;
  need(ranks >= 1 && ranks <= kMostRanks, "the ranks must be from 1 to {}, not {}", kMostRanks,
       ranks);
  need(sharding.zero >= 0 && sharding.zero <= kLastZeroStage,
       "the ZeRO stage must be from 0 to {}, not {}", kLastZeroStage, sharding.zero);
  need(tensor >= 1 && ranks % tensor == 0,
       "a tensor parallelism of {} does not divide the number of ranks, {}", tensor, ranks);
  need(context >= 1 && ranks / tensor % context == 0,
       "a context parallelism of {} needs a multiple of {} ranks, not {}; launch or plan for so "
       "many",
       context, int64_t{tensor} * context, ranks);
  need(stages >= 1 && ranks / tensor / context % stages == 0,
       "a pipeline parallelism of {} needs a multiple of {} ranks, not {}; launch or plan for so "
       "many",
       stages, sharding.modelRanks(), ranks);
  const int64_t dataRanks = ranks / sharding.modelRanks();
  need(experts >= 1 && dataRanks % experts == 0,
       "an expert parallelism of {} does not divide the number of data ranks, {}", experts,
       dataRanks);
  need(sharding.ranksPerNode >= 0, "a machine cannot have {} ranks", sharding.ranksPerNode);
  need(!sharding.sequenceParallel || tensor > 1,
       "sequence parallelism needs a tensor parallelism above 1");
  ir::kMesh.set(module, stages, dataRanks / experts, experts, context, tensor);
  storePipelining(module, sharding);
  const bool isOnGpus = ir::kOptions.of(module).getDevice() == ir::Device::cuda;
  if (const int node = sharding.ranksPerNode > 0 ? sharding.ranksPerNode
                       : isOnGpus                ? kGpusPerNode
                                                 : ranks;
      node < ranks)
    ir::kNodeRanks.set(module, node);
  ir::kParallelism.set(module, sharding.zero, sharding.sequenceParallel,
                       sharding.reduction == Reduction::native,
                       static_cast<int64_t>(std::min<uint64_t>(sharding.bucketBytes, INT64_MAX)));
}

} // namespace ingot::detail
