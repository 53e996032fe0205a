// A layout's step and peak from a profile: what the data ranks and the pipeline add to it.
#pragma once

#include "frontend/layout/profile.h"
#include "runtime/base/timetable.h"

namespace ingot::layouts {

struct Cost {
  double seconds = 0;
  double bytes = 0;
};

/// Ways to trade time for memory, from the quickest on. The first keeps ZeRO 3's weights gathered
/// for the backward pass, as only a budget does. The others are the levels of `Recompute`.
using Costs = std::array<Cost, 4>;
inline size_t wayOf(Recompute level) { return static_cast<size_t>(level) + 1; }

class CostModel {
public:
  CostModel(Cluster cluster, int microBatches, const Offload& offload)
      : cluster_(std::move(cluster)), microBatches_(microBatches), offload_(offload) {}

  /// The profile must have the layout's cut. With `plays` a pipeline's table is played against the
  /// clock; without, a formula gives its bubble, far sooner.
  Costs of(const Sharding& layout, const StepProfile& profile, bool plays);

private:
  struct Pipeline {
    Timetable table;
    /// For each stage.
    std::vector<int> slots;
  };
  const Pipeline& pipelineOf(const Sharding& layout);

  Cluster cluster_;
  int microBatches_;
  Offload offload_;
  std::map<std::tuple<int, int, PipelineSchedule>, Pipeline> pipelines_;
};

} // namespace ingot::layouts
