#include "frontend/layout/costs.h"

#include "frontend/layout/space.h"
#include "runtime/base/ordered_route.h"
#include "runtime/base/playback.h"

namespace ingot::layouts {
namespace {

/// Collectives that run beside kernels, bucket by bucket.
struct Traffic {
  void operator+=(const Traffic& more) {
    seconds += more.seconds;
    onCores += more.onCores;
    last = std::max(last, more.last);
  }

  /// The seconds of a task with this traffic, if `exchanges` of its own `work` need the links too.
  /// One bucket has no kernel to hide behind.
  double beside(double work, double exchanges) const {
    return std::max(work, exchanges + seconds - last) + last + onCores;
  }
  double alone() const { return seconds + onCores; }

  double seconds = 0;
  double last = 0;
  /// The CPU ranks of a node copy with their own cores, so nothing hides these seconds.
  double onCores = 0;
};

/// What a chunk's weights cost a rank under ZeRO and the reduction.
struct Holding {
  /// For each micro-batch. ZeRO 3 gathers in both passes.
  Traffic gathers, reduction;
  /// What rounding the weights in one pass takes, without their copies.
  double roundingSeconds = 0;
  double updateSeconds = 0;
  double stateBytes = 0;
  double copyBytes = 0;
  double gatheredBytes = 0;
  double bytesInFlight = 0;
};

class Replicas {
public:
  Replicas(const Cluster& cluster, const Sharding& layout, Weights::Kind kind)
      : cluster_(cluster), layout_(layout), zero_(kind == Weights::unsharded ? 0 : layout.zero),
        stride_(layout.tensorParallel) {
    size_ = layout.ranks / layout.pipelineParallel / stride_;
    if (kind != Weights::ofExperts)
      return;
    // The axis `expert` lies between the other two, so only one of them can share the experts.
    const int64_t within = int64_t{layout.contextParallel} * layout.expertParallel;
    stride_ *= size_ > within ? within : 1;
    size_ = size_ > within ? size_ / within : layout.contextParallel;
  }

  void addTo(Holding& holding, const Weights& weights, const Offload& offload) const {
    const double share = 1 / static_cast<double>(size_);
    const bool sumsLocally = layout_.reduction == Reduction::native && zero_ < 2;
    const bool gathers = zero_ == 3 && size_ > 1;
    const Traffic reduction = trafficOf(&Replicas::sumSeconds, weights.gradients, weights);
    if (sumsLocally)
      holding.updateSeconds += reduction.alone();
    else
      holding.reduction += reduction;
    if (gathers) {
      holding.gathers += trafficOf(&Replicas::gatherSeconds, weights.asRead, weights);
      holding.gatheredBytes += weights.asRead;
      holding.bytesInFlight = std::max(
          holding.bytesInFlight, weights.largestParameter * weights.asRead / weights.parameters);
    } else {
      holding.updateSeconds +=
          trafficOf(&Replicas::gatherSeconds, weights.gradients, weights).alone();
    }

    const double parameters = weights.parameters * (gathers ? share : 1);
    const double gradients = weights.gradients * (sumsLocally ? 1 : share);
    const double optimizer = weights.optimizer * (zero_ >= 1 ? share : 1);
    const double onHost = (offload.parameters ? parameters : 0) +
                          (offload.gradients ? gradients : 0) + (offload.optimizer ? optimizer : 0);
    const double copies = gathers || onHost > 0 ? 0 : weights.copies;
    holding.stateBytes += parameters + gradients + optimizer - onHost;
    holding.copyBytes += copies;
    holding.roundingSeconds += streamed(3 * weights.copies * (gathers ? share : 1));
    // The update reads a gradient twice, and reads and writes a weight and the optimizer's state.
    const double updated = weights.gradients * (zero_ >= 1 ? share : 1);
    holding.updateSeconds += streamed((4 * updated) + (2 * optimizer) + (3 * copies)) +
                             (onHost > 0 ? copySeconds(cluster_, 2 * updated) : 0);
  }

private:
  double streamed(double bytes) const {
    return bytes > 0 ? kernelSeconds(cluster_, RateKind::f32, 0, bytes) : 0;
  }

  double gatherSeconds(double bytes) const {
    return collectiveSeconds(cluster_, ExchangeKind::allGather, bytes, stride_, size_);
  }

  double sumSeconds(double bytes) const {
    return layout_.reduction == Reduction::native
               ? collectiveSeconds(cluster_, ExchangeKind::reduceScatter, bytes, stride_, size_)
               : orderedSumSeconds(cluster_, static_cast<int64_t>(bytes), stride_, size_);
  }

  Traffic trafficOf(double (Replicas::*secondsOf)(double) const, double bytes,
                    const Weights& weights) const {
    if (size_ == 1 || bytes == 0)
      return {};
    const double buckets = std::clamp(
        bytes / std::max(static_cast<double>(layout_.bucketBytes), 1.0), 1.0, weights.tensors);
    const double each = (this->*secondsOf)(bytes / buckets);
    if (cluster_.gpu.empty() && cluster_.ranksPerNode % (stride_ * size_) == 0)
      return {.onCores = buckets * each};
    const double largest = bytes * weights.largestParameter / weights.parameters;
    return {buckets * each, std::max(each, (this->*secondsOf)(largest))};
  }

  const Cluster& cluster_;
  const Sharding& layout_;
  int zero_;
  int64_t stride_;
  int64_t size_;
};

/// In the order of `Turn`. Unless the schedule `splits` it, the backward pass has the weights' too.
std::array<double, 3> taskSecondsOf(const Chunk& chunk, const Holding& holding, size_t way,
                                    bool rounds, bool splits) {
  auto [forward, backward, weights] = chunk.turns;
  const double exchanges = chunk.exchanges / 2;
  if (rounds) {
    forward += holding.roundingSeconds;
    backward += holding.roundingSeconds;
  }
  backward += chunk.rerun.at(std::max<size_t>(way, 1) - 1);
  Traffic traffic = way == 0 ? Traffic() : holding.gathers;
  forward = holding.gathers.beside(forward, exchanges);
  if (splits)
    return {forward, traffic.beside(backward, exchanges), holding.reduction.beside(weights, 0)};
  traffic += holding.reduction;
  return {forward, traffic.beside(backward + weights, exchanges), 0};
}

/// The slowest stage works all the time, but for the bubble. Nor can a step be shorter than the way
/// of one micro-batch.
double secondsByFormula(const Timetable& table, int microBatches, llvm::ArrayRef<double> tasks,
                        llvm::ArrayRef<double> messages, size_t turns) {
  std::vector<double> stages(table.stages);
  double way = 0;
  double deferred = 0;
  for (size_t task = 0; task < tasks.size(); ++task) {
    stages[table.tasks[task].stage] += tasks[task];
    (task % turns == static_cast<size_t>(Turn::weights) ? deferred : way) += tasks[task];
  }
  for (const double seconds : messages)
    way += seconds;
  const auto chunks = static_cast<double>(tasks.size()) / static_cast<double>(turns);
  const double bubble = (table.stages - 1) * std::max(way - deferred, 0.0) / chunks;
  return std::max((microBatches * std::ranges::max(stages)) + bubble, way);
}

} // namespace

const CostModel::Pipeline& CostModel::pipelineOf(const Sharding& layout) {
  const int stages = layout.pipelineParallel;
  const int chunks = chunksOf(layout);
  const auto [known, isNew] = pipelines_.try_emplace({stages, chunks, layout.pipelineSchedule});
  auto& [table, slots] = known->second;
  if (!isNew)
    return known->second;
  table = trainingTimetable(stages, chunks / stages,
                            layout.pipelineSchedule == PipelineSchedule::zeroBubble);
  for (int stage = 0; stage < stages; ++stage)
    slots.push_back(table.slotsOf(stage));
  const int turns = static_cast<int>(table.tasks.size()) / chunks;
  for (int first = 0; first + turns < std::ssize(table.tasks); first += turns) {
    table.messages.push_back({first, first + turns});
    table.messages.push_back({first + turns + 1, first + 1});
  }
  return known->second;
}

Costs CostModel::of(const Sharding& layout, const StepProfile& profile, bool plays) {
  const std::vector<Chunk>& chunks = profile.cuts.at(chunksOf(layout));
  const auto& [table, slots] = pipelineOf(layout);
  const size_t stages = table.stages;
  const size_t turns = table.tasks.size() / chunks.size();
  const bool splits = layout.pipelineSchedule == PipelineSchedule::zeroBubble;
  const int microBatches = microBatches_ / static_cast<int>(layout.ranks / layout.modelRanks());

  std::vector<Holding> holdings(chunks.size());
  for (const Weights::Kind kind : {Weights::dense, Weights::ofExperts, Weights::unsharded}) {
    const Replicas replicas(cluster_, layout, kind);
    for (auto [holding, chunk] : llvm::zip(holdings, chunks))
      if (chunk.weights.at(kind).tensors > 0)
        replicas.addTo(holding, chunk.weights.at(kind), offload_);
  }
  std::vector<double> messages;
  const int64_t stageRanks = layout.ranks / table.stages;
  for (size_t chunk = 0; chunk + 1 < chunks.size(); ++chunk)
    messages.insert(messages.end(), 2,
                    messageSeconds(cluster_, chunks[chunk].handedOn, chunk % stages * stageRanks,
                                   (chunk + 1) % stages * stageRanks, stageRanks));

  Costs costs;
  std::vector<double> tasks(table.tasks.size());
  for (auto [way, cost] : llvm::enumerate(costs)) {
    const size_t level = std::max<size_t>(way, 1) - 1;
    double update = 0;
    for (size_t stage = 0; stage < stages; ++stage) {
      double lasting = profile.otherState;
      double slot = 0;
      double temporaries = 0;
      double ownUpdate = profile.updateProducts / static_cast<double>(stages);
      for (size_t i = stage; i < chunks.size(); i += stages) {
        const Chunk& chunk = chunks[i];
        const Holding& holding = holdings[i];
        const double copies = level == 0 ? holding.copyBytes : 0;
        std::copy_n(
            taskSecondsOf(chunk, holding, way, profile.roundsApart && copies == 0, splits).begin(),
            turns, &tasks[i * turns]);
        ownUpdate += holding.updateSeconds;
        // A chunk has an inbox and an outbox for each direction.
        lasting += holding.stateBytes + copies +
                   (2 * (chunk.handedOn + (i > 0 ? chunks[i - 1].handedOn : 0)));
        slot = std::max(slot, (offload_.activations ? 0 : chunk.saved.at(level)) +
                                  (splits ? chunk.savedForWeights : 0) +
                                  (way == 0 ? holding.gatheredBytes : 0));
        temporaries = std::max(temporaries, chunk.temporaries + holding.bytesInFlight);
      }
      update = std::max(update, ownUpdate);
      cost.bytes = std::max(cost.bytes, lasting + (slots[stage] * slot) + temporaries +
                                            profile.rerunBytes.at(level));
    }
    cost.seconds = update + (plays ? play(table, microBatches, tasks, messages)
                                   : secondsByFormula(table, microBatches, tasks, messages, turns));
  }
  return costs;
}

} // namespace ingot::layouts
