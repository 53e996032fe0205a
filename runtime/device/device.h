// All that the runtime needs of the hardware.
#pragma once

#include "runtime/format/format.h"

#include <ingot/batch.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

class Recorder;
class World;

/// Entry points that run as one piece of work, with no word from the host between them: each of
/// `passes` on every micro-batch in turn, and then `last`, on the inputs of the last micro-batch.
/// Entries are given by their index, or -1 for none.
struct Routine {
  std::array<int, 2> passes = {-1, -1};
  int last = -1;
  /// Where the learning rate, `Settings::rate`, goes before `last` runs.
  std::optional<format::Buffer> rate = {};
  /// What the host wants to know afterwards.
  std::vector<format::Buffer> reports = {};
  /// The outputs of the passes follow the reports, micro-batch by micro-batch.
  bool reportsOutputs = false;
};

/// What differs between two runs of a routine, besides the inputs.
struct Settings {
  uint64_t seed = 0;
  int64_t step = 0;
  float rate = 0;
  /// For a step that runs in parts: this rank's micro-batches that came before the staged ones, and
  /// how many it has in all. 0 stands for the staged ones.
  int32_t firstMicroBatch = 0;
  int32_t microBatches = 0;

  /// This rank's position among those that share out the step's micro-batches, and their number.
  int32_t dataRank = 0;
  int32_t dataRanks = 1;

  /// For an evaluation or a prediction: which random stream its micro-batch 0 draws from.
  std::optional<int64_t> draw = {};

  /// The step's micro-batches on all data ranks together.
  int32_t microBatchesOfStep(int32_t staged) const {
    return (microBatches > 0 ? microBatches : staged) * dataRanks;
  }
  /// The number of this rank's `microBatch` in the whole step.
  int32_t numberInStep(int32_t microBatch) const { return (microBatch * dataRanks) + dataRank; }

  /// The value of `Program.random_stream`. Draws count down from -1, so none is a micro-batch's.
  std::array<int32_t, 4> randomStream(int32_t microBatch) const {
    return {static_cast<int32_t>(seed), static_cast<int32_t>(seed >> 32U),
            static_cast<int32_t>(step),
            draw ? ~static_cast<int32_t>((*draw + microBatch) & INT32_MAX) : microBatch};
  }
};

/// What an index check found.
struct BadIndex {
  /// The position that a check reports when all is well.
  static constexpr int32_t kNowhere = std::numeric_limits<int32_t>::max();

  const format::IndexCheck* check = nullptr;
  int32_t position = 0;
  int32_t value = 0;
  int32_t microBatch = 0;
  int32_t microBatches = 1;
};

/// A routine on its device, which it must not outlive. A run is `stage`, `start`, `finish`, and the
/// next run may be staged before this one is finished. Once warm, none of them allocates.
class PreparedRoutine {
public:
  virtual ~PreparedRoutine() = default;

  /// Takes the inputs of the next run. They must be complete, and stay valid until it has started.
  virtual void stage(std::span<const Batch> microBatches) = 0;
  /// May return before the work is done.
  virtual void start(const Settings& settings) = 0;
  /// Waits, and writes the reports one after another. After a bad index in one of the passes,
  /// neither `last` nor the learning rate has had any effect. On several ranks, where the bad index
  /// may be another rank's, the learning rate has been set.
  virtual std::optional<BadIndex> finish(std::span<std::byte> reports) = 0;
};

/// The name of the library's kernel that a device uses, by the device, the library and the problem.
using KernelChoices = std::map<std::string, std::string, std::less<>>;

/// One program's kernels, and the arena of its memory space, whose persistent part starts as zeros.
/// A transfer covers the first `bytes.size()` bytes of its buffer and allocates nothing.
class Device {
public:
  virtual ~Device() = default;

  /// Meets the other ranks' devices, once all are open. It comes before all else.
  virtual void connect(const World& /*world*/) {}

  virtual KernelChoices kernelChoices() const { return {}; }
  /// Takes over those of an earlier run's choices that apply here. It may overwrite any state that
  /// a command writes. No routine may be running.
  virtual void adopt(const KernelChoices& /*choices*/) {}

  /// What the arena took from the system.
  virtual uint64_t allocatedBytes() const = 0;

  virtual void upload(const format::Buffer& buffer, std::span<const std::byte> bytes) = 0;
  virtual void download(const format::Buffer& buffer, std::span<std::byte> bytes) = 0;
  /// Where the host can write a buffer in place; null if it cannot.
  virtual std::byte* addressOnHost(const format::Buffer& /*buffer*/) const { return nullptr; }
  /// Repeats `element` over the buffer.
  virtual void fill(const format::Buffer& buffer, std::span<const std::byte> element) = 0;

  virtual std::unique_ptr<PreparedRoutine> prepare(const Routine& routine) = 0;

  /// Tells `recorder` when each command of the routines that start from now on has run. Null ends
  /// that. No routine may be running.
  virtual void record(Recorder* recorder) = 0;
};

} // namespace ingot
