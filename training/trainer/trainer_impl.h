// The state of a Trainer. trainer.cpp runs steps on it, checkpoint/save.cpp saves it, and
// loop/load.cpp restores it.
#pragma once

#include "runtime/executor/executor.h"
#include "runtime/profile/recorder.h"
#include "runtime/program/reader.h"

#include <ingot/data.h>
#include <ingot/trainer.h>

#include <memory>
#include <optional>
#include <set>
#include <vector>

namespace ingot {

class Trainer::Impl {
public:
  /// One of the program's steps, and what the host keeps for it.
  struct Step {
    const format::Step& description;
    std::unique_ptr<PreparedRoutine> apply;
    Schedule schedule;
    int skipsInARow = 0;
  };

  /// A step on inputs of one shape.
  struct StepShape {
    Step& step;
    std::string_view name;
    int countEntry, accumulateEntry;
    std::unique_ptr<PreparedRoutine> routine;
    /// With `Step::apply`, the entry points of `routine` one by one, for a step that runs in parts.
    std::unique_ptr<PreparedRoutine> count, accumulate;
  };

  /// A step that has run `done` of this rank's `microBatches`.
  struct Partial {
    Step* step;
    int32_t done;
    int32_t microBatches;
  };

  /// Puts this rank's micro-batch `index` of a step into the buffer.
  using Reader = std::function<void(int32_t index, BatchBuffer& buffer)>;

  Impl(Program source, const TrainerOptions& options);
  static Impl& of(const Trainer& trainer) { return *trainer.impl_; }

  const format::Program& root() const { return executor.program(); }
  int dataRanks() const { return program.dataRanks(); }
  int dataRank() const { return positionIn(dataRanksOf(root()), executor.world().rank()); }
  StepShape& shape(std::string_view name);
  Step& step(std::string_view name) { return shape(name).step; }
  /// A parameter or a state of the user's.
  const format::State& visibleState(std::string_view path) const;
  const format::State& keptOutput(const Step& step, std::string_view name) const;
  const format::Buffer& hyperparameter(const Step& step, std::string_view name) const;
  const format::Buffer& reportBuffer(const Step& step, format::Purpose purpose) const;
  template <class Value> Value report(const Step& step, format::Purpose purpose) const {
    return executor.readScalar<Value>(reportBuffer(step, purpose));
  }

  /// `Trainer::loadWeights` for all but a Hugging Face folder.
  void loadWeights(const std::filesystem::path& path, const WeightsOptions& options);
  void stage(StepShape& shape, std::span<const Batch> microBatches);
  StepResult runStaged(const std::function<void()>& meanwhile);
  void advance(StepShape& shape, std::span<const Batch> microBatches, int count);
  /// Runs a step that holds one micro-batch at a time, in `buffer`. It may read each micro-batch
  /// twice.
  StepResult stream(StepShape& shape, int32_t microBatches, BatchBuffer& buffer,
                    const Reader& read);
  /// On all ranks together: has `fill` put the inputs of an entry that runs next into `buffer`.
  const Batch& readFor(int entry, BatchBuffer& buffer, const std::function<void()>& fill);

  /// Runs an entry that is no part of a step, with the random numbers of a `Settings::draw`.
  Outputs runForward(int entry, const Batch& batch, int64_t draw);
  Evaluation evaluate(int entry, const Batch& batch, int64_t draw);
  /// This rank's micro-batches of a validation, from its `first` on. Each draws by its number among
  /// those of all data ranks.
  std::vector<Evaluation> evaluate(int entry, std::span<const Batch> batches, int64_t first);
  /// Each data rank has a batch of its own in a call, and so draws its own random numbers.
  int64_t ownDraw(int64_t call) const { return (call * dataRanks()) + dataRank(); }

  /// Refuses `action` inside `Trainer::withAveragedWeights`.
  void needOwnWeights(std::string_view action) const;
  /// Refuses `action` for a program with `kNoEvaluationKey`.
  void needEvaluation(std::string_view action) const;
  /// Refuses to run while any weight is `awaited`.
  void needWeights() const;
  void markAsGiven(const format::State& state) { awaited.erase(state.tensor()->name()->str()); }

  /// After a step or a load: the calls count from 0 again.
  void restartDraws();

  Program program;
  Executor executor;
  std::vector<Step> steps;
  std::vector<StepShape> shapes;
  uint64_t seed;
  /// See input_memory.h.
  int32_t mostHeld;
  int64_t stepsRun = 0;
  /// The calls of `evaluate` and `predict` since the latest step, and of each function, by its
  /// entry.
  int64_t evaluations = 0;
  int64_t predictions = 0;
  std::vector<int64_t> calls;
  /// Grows whenever a weight, a state or a cache may have changed.
  int64_t revision = 0;
  /// The latest step's micro-batches, on all data ranks together.
  int32_t latestMicroBatches = 0;
  /// The step and the data position of the checkpoint that was loaded.
  int64_t firstStep = 0;
  int64_t firstDataPosition = 0;
  StepShape* staged = nullptr;
  std::optional<Partial> partial;
  /// The weights and their averages have changed places.
  bool isAveraged = false;
  /// The paths in an imported module's state dict that have been neither loaded nor set.
  std::set<std::string, std::less<>> awaited;
  /// Null unless a profile has been started.
  std::unique_ptr<Recorder> recorder;

private:
  /// Gives this rank's micro-batch `index` for an entry point. The batch lasts until the next call.
  using Source = std::function<const Batch&(int32_t index, int entry)>;

  void prepare(const format::Step& description, const Schedule& schedule);
  /// Checks a step's micro-batches, on all ranks together. `count` is how many of them are to run.
  void check(const StepShape& shape, std::span<const Batch> given, int32_t microBatches,
             int count) const;
  void checkOwn(const StepShape& shape, std::span<const Batch> given, int32_t microBatches) const;
  bool runsInParts(size_t microBatches) const;
  /// The settings for a step's passes over so many of this rank's micro-batches.
  Settings settingsFor(int32_t microBatches) const;
  /// Begins a partial step, or goes on with one, until `end` of its micro-batches are done.
  void accumulateUpTo(StepShape& shape, const Source& source, int32_t microBatches, int32_t end);
  /// Runs one entry on the micro-batches from `pass.done` up to `end`, one at a time.
  void runPass(PreparedRoutine& routine, int entry, const Source& source, Partial pass,
               int32_t end);
  /// Starts the staged routine that ends a step, and waits for it.
  StepResult conclude(Step& step, PreparedRoutine& routine, int32_t microBatches, float rate,
                      const std::function<void()>& meanwhile);
  StepResult finish(Step& step, PreparedRoutine& routine, int32_t microBatches, float rate);
  float nextRate(const Step& step) const;
  void countSkips(Step& step, const StepResult& result) const;

  int maxSkips_;
  std::string noEvaluation_;
  /// The arena holds inputs that are still being read, so nothing may run.
  bool isReadingIntoArena_ = false;
  /// On several ranks: the learning rate to restore if the running step turns out to have bad
  /// input.
  std::optional<float> formerRate_;
  std::span<const Batch> stagedBatches_;
};

} // namespace ingot
