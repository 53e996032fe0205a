#include "runtime/trainer_impl.h"

#include "runtime/checksum.h"
#include "runtime/hyperparameters.h"
#include "runtime/program/reader.h"
#include "runtime/refuse.h"

#include <utility>

namespace ingot {

namespace {

/// What comes back with every step.
struct Reports {
  static constexpr std::array kNames = {"loss", "grad_norm", "loss_scale", "skipped"};
  float loss, gradNorm, lossScale;
  int32_t skipped;
};

/// Work on a step. While it lasts, the device reports to the trainer's profile, if there is one.
class Recording {
public:
  explicit Recording(Trainer::Impl& trainer)
      : trainer_(trainer), step_(trainer.stepsRun), start_(nowInNanoseconds()) {
    trainer.executor.device().record(trainer.recorder.get());
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() {
    trainer_.executor.device().record(nullptr);
    if (trainer_.recorder)
      trainer_.recorder->addStep(start_, trainer_.stepsRun > step_);
  }

private:
  Trainer::Impl& trainer_;
  int64_t step_;
  int64_t start_;
};

} // namespace

Trainer::Impl::Impl(Program source, const TrainerOptions& options)
    : program(std::move(source)), executor(program, options.seed, options.threads,
                                           options.timeoutSeconds, options.keepOriginals),
      seed(options.seed), maxSkips_(options.maxSkips) {
  for (const format::Step* step : items(root().steps()))
    steps.push_back(prepare(*step, options.schedule));
}

Trainer::Impl::Step Trainer::Impl::prepare(const format::Step& step,
                                           const Schedule& schedule) const {
  const auto scalar = [&](const NamedStates* list, std::string_view name) {
    const format::Buffer& buffer = *findState(root(), list, name)->tensor()->buffer();
    return format::Buffer(buffer.space(), buffer.offset(), sizeof(float));
  };
  Routine apply = {.last = step.apply(), .rate = scalar(step.hyperparameters(), "rate")};
  for (const char* name : Reports::kNames)
    apply.reports.push_back(scalar(step.reports(), name));
  Routine whole = apply;
  whole.passes = {step.count(), step.accumulate()};

  Device& device = executor.device();
  return {.description = step,
          .routine = device.prepare(whole),
          .count = device.prepare({.passes = {step.count(), -1}}),
          .accumulate = device.prepare({.passes = {-1, step.accumulate()}}),
          .apply = device.prepare(apply),
          .schedule = schedule};
}

Trainer::Impl::Step& Trainer::Impl::step(std::string_view name) {
  return steps[stepIndex(root(), name)];
}

const format::State& Trainer::Impl::visibleState(std::string_view path) const {
  const format::State* state = findState(root(), path);
  if (!state || (state->role() != format::Role::Parameter && state->role() != format::Role::User))
    refuse("the program has no parameter or state '{}'", path);
  return *state;
}

const format::Buffer& Trainer::Impl::hyperparameter(const Step& step, std::string_view name) const {
  if (const format::State* state = findState(root(), step.description.hyperparameters(), name))
    return *state->tensor()->buffer();
  std::string known;
  for (const format::NamedState* named : items(step.description.hyperparameters()))
    known += fmt::format("{}'{}'", known.empty() ? "" : ", ", text(named->name()));
  refuse("the step '{}' has no hyperparameter '{}'; it has {}", text(step.description.name()), name,
         known);
}

const format::Buffer& Trainer::Impl::reportBuffer(const Step& step, std::string_view name) const {
  return *findState(root(), step.description.reports(), name)->tensor()->buffer();
}

void Trainer::Impl::check(const Step& step, std::span<const Batch> microBatches, int count) const {
  const std::array<int64_t, 4> call = {&step - steps.data(), stepsRun, std::ssize(microBatches),
                                       count};
  executor.world().together([&] { checkOwn(step, microBatches); },
                            topicOf(Topic::step, checksumOf(std::as_bytes(std::span(call)))));
}

void Trainer::Impl::checkOwn(const Step& step, std::span<const Batch> microBatches) const {
  if (microBatches.empty())
    refuse("a step needs at least one micro-batch");
  if (partial && (partial->step != &step || partial->microBatches != std::ssize(microBatches)))
    refuse("the step '{}' has run {} of its {} micro-batches; give it all {} again to go on, or "
           "call Trainer::abandonStep",
           text(partial->step->description.name()), partial->done, partial->microBatches,
           partial->microBatches);
  const format::Step& entries = step.description;
  for (const Batch& batch : microBatches) {
    for (const int entry : {entries.count(), entries.accumulate(), entries.apply()})
      executor.checkFeeds(entry, batch);
  }
}

Settings Trainer::Impl::settingsFor(int32_t microBatches) const {
  return {.seed = seed,
          .step = stepsRun,
          .microBatches = microBatches,
          .dataRank = dataRank(),
          .dataRanks = dataRanks()};
}

void Trainer::Impl::stage(Step& step, std::span<const Batch> microBatches) {
  check(step, microBatches, static_cast<int>(microBatches.size()));
  if (!partial)
    step.routine->stage(microBatches);
  stagedBatches_ = microBatches;
  staged = &step;
}

StepResult Trainer::Impl::runStaged(const std::function<void()>& meanwhile) {
  if (!staged)
    refuse("no step is staged; call Trainer::stage first");
  const Recording recording(*this);
  Step& step = *std::exchange(staged, nullptr);
  const auto microBatches = static_cast<int32_t>(stagedBatches_.size());
  const float rate = nextRate(step);
  PreparedRoutine& routine = partial ? *step.apply : *step.routine;
  if (partial) {
    accumulateUpTo(stagedBatches_, microBatches);
    partial.reset();
    routine.stage(stagedBatches_.last(1));
  }
  if (executor.world().size() > 1)
    formerRate_ = executor.readScalar<float>(hyperparameter(step, "rate"));
  Settings settings = settingsFor(microBatches);
  settings.rate = rate;
  routine.start(settings);
  try {
    if (meanwhile)
      meanwhile();
  } catch (...) {
    // The device cannot be called back, so the step must still be counted.
    finish(step, routine, microBatches, rate);
    throw;
  }
  return finish(step, routine, microBatches, rate);
}

void Trainer::Impl::advance(Step& step, std::span<const Batch> microBatches, int count) {
  check(step, microBatches, count);
  const auto total = static_cast<int32_t>(microBatches.size());
  const int32_t done = partial ? partial->done : 0;
  if (count <= done || count >= total)
    refuse("a step that has run {} of {} micro-batches cannot stop after {}; stop after a later "
           "one than {} and before the last, or end the step with Trainer::accumulate",
           done, total, count, done);
  const Recording recording(*this);
  staged = nullptr;
  if (!partial) {
    // A loss is a mean over the targets of all micro-batches, so all are counted now.
    step.count->stage(microBatches);
    step.count->start(settingsFor(total));
    executor.finish(*step.count);
    partial = {&step, 0, total};
  }
  accumulateUpTo(microBatches, count);
}

void Trainer::Impl::accumulateUpTo(std::span<const Batch> microBatches, int32_t end) {
  // A bad index spoils the sums, and so ends the step.
  const auto [step, done, total] = *std::exchange(partial, std::nullopt);
  step->accumulate->stage(microBatches.subspan(done, end - done));
  Settings settings = settingsFor(total);
  settings.firstMicroBatch = done;
  step->accumulate->start(settings);
  executor.finish(*step->accumulate);
  partial = {step, end, total};
}

Outputs Trainer::Impl::runForward(int entry, const Batch& batch) {
  executor.run(entry, batch, {.seed = seed, .step = stepsRun});
  Outputs outputs;
  for (const format::Tensor* output : items(root().entries()->Get(entry)->outputs()))
    outputs.emplace(text(output->name()), executor.read(*output));
  return outputs;
}

StepResult Trainer::Impl::finish(Step& step, PreparedRoutine& routine, int32_t microBatches,
                                 float rate) {
  Reports reports = {};
  try {
    executor.finish(routine, std::as_writable_bytes(std::span(&reports, 1)));
  } catch (const InputError&) {
    if (formerRate_)
      executor.writeScalar(hyperparameter(step, "rate"), *formerRate_);
    throw;
  }
  latestMicroBatches = microBatches * dataRanks();
  const StepResult result = {.step = ++stepsRun,
                             .loss = reports.loss,
                             .gradNorm = reports.gradNorm,
                             .rate = rate,
                             .lossScale = reports.lossScale,
                             .skipped = reports.skipped != 0};
  countSkips(step, result);
  return result;
}

float Trainer::Impl::nextRate(const Step& step) const {
  if (!step.schedule)
    return executor.readScalar<float>(hyperparameter(step, "rate"));
  return checkedHyperparameter("rate", step.schedule(report<int32_t>(step, "updates")));
}

void Trainer::Impl::countSkips(Step& step, const StepResult& result) const {
  step.skipsInARow = result.skipped ? step.skipsInARow + 1 : 0;
  if (step.skipsInARow >= maxSkips_)
    throw DivergenceError(
        fmt::format("{} steps in a row, up to step {}, were skipped because their gradients were "
                    "not finite; lower the learning rate, or look for infinity and NaN in the data",
                    step.skipsInARow, result.step),
        result);
}

} // namespace ingot
