// What a Trainer consists of. trainer.cpp runs steps on it, and checkpoint/ saves and restores it.
#pragma once

#include "runtime/executor.h"
#include "runtime/profile/recorder.h"
#include "runtime/program/reader.h"

#include <ingot/trainer.h>

#include <memory>
#include <optional>
#include <vector>

namespace ingot {

class Trainer::Impl {
public:
  /// One of the program's steps, and what the host keeps for it.
  struct Step {
    const format::Step& description;
    std::unique_ptr<PreparedRoutine> routine;
    /// The three entries of `routine` apart, for a step that runs in parts.
    std::unique_ptr<PreparedRoutine> count, accumulate, apply;
    Schedule schedule;
    int skipsInARow = 0;
  };

  /// A step that has run `done` of this rank's `microBatches`.
  struct Partial {
    Step* step;
    int32_t done;
    int32_t microBatches;
  };

  Impl(Program source, const TrainerOptions& options);

  const format::Program& root() const { return executor.program(); }
  int dataRanks() const { return program.dataRanks(); }
  int dataRank() const { return positionIn(dataRanksOf(root()), executor.world().rank()); }
  Step& step(std::string_view name);
  /// A parameter or a state of the user's.
  const format::State& visibleState(std::string_view path) const;
  const format::Buffer& hyperparameter(const Step& step, std::string_view name) const;
  const format::Buffer& reportBuffer(const Step& step, std::string_view name) const;
  template <class Value> Value report(const Step& step, std::string_view name) const {
    return executor.readScalar<Value>(reportBuffer(step, name));
  }

  void stage(Step& step, std::span<const Batch> microBatches);
  StepResult runStaged(const std::function<void()>& meanwhile);
  void advance(Step& step, std::span<const Batch> microBatches, int count);
  /// Runs an entry that changes no state.
  Outputs runForward(int entry, const Batch& batch);

  Program program;
  Executor executor;
  std::vector<Step> steps;
  uint64_t seed;
  int64_t stepsRun = 0;
  /// Those of all data ranks together.
  int32_t latestMicroBatches = 0;
  /// The step and the data position of the checkpoint that was loaded.
  int64_t firstStep = 0;
  int64_t firstDataPosition = 0;
  Step* staged = nullptr;
  std::optional<Partial> partial;
  /// Null unless a profile has been started.
  std::unique_ptr<Recorder> recorder;

private:
  Step prepare(const format::Step& step, const Schedule& schedule) const;
  /// On all ranks together. `count` is how many of the micro-batches are to be done.
  void check(const Step& step, std::span<const Batch> microBatches, int count) const;
  void checkOwn(const Step& step, std::span<const Batch> microBatches) const;
  /// For a step's passes over so many of this rank's micro-batches.
  Settings settingsFor(int32_t microBatches) const;
  /// Runs the partial step's micro-batches up to `end`.
  void accumulateUpTo(std::span<const Batch> microBatches, int32_t end);
  StepResult finish(Step& step, PreparedRoutine& routine, int32_t microBatches, float rate);
  float nextRate(const Step& step) const;
  void countSkips(Step& step, const StepResult& result) const;

  int maxSkips_;
  /// On several ranks: what the rate goes back to if the running step turns out to have bad input.
  std::optional<float> formerRate_;
  std::span<const Batch> stagedBatches_;
};

} // namespace ingot
