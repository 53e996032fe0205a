#include "training/trainer/trainer_impl.h"

#include "runtime/base/checksum.h"
#include "runtime/base/elements.h"
#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"
#include "training/trainer/hyperparameters.h"
#include "training/trainer/input_memory.h"

#include <ingot/model_metadata.h>
#include <ingot/state_dict.h>

#include <algorithm>
#include <utility>

namespace ingot {

namespace {

/// The scalars that the host reads after every step.
struct Reports {
  static constexpr std::array kPurposes = {format::Purpose::Loss, format::Purpose::GradNorm,
                                           format::Purpose::LossScale, format::Purpose::Skipped};
  float loss, gradNorm, lossScale;
  int32_t skipped;
};

/// While this object lives, the device reports to the trainer's profile, if there is one.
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

Evaluation evaluationOf(const Outputs& outputs) {
  Evaluation result = {.loss = outputs.at("loss").at(0), .count = outputs.at("count").at(0)};
  if (outputs.contains("hits")) {
    result.labels = outputs.at("labels").at(0);
    result.hits = outputs.at("hits").at(0);
  }
  return result;
}

auto sourceOf(std::span<const Batch> microBatches) {
  return
      [microBatches](int32_t index, int /*entry*/) -> const Batch& { return microBatches[index]; };
}

} // namespace

Trainer::Impl::Impl(Program source, const TrainerOptions& options)
    : program(std::move(source)),
      executor(program, options.seed, options.threads, options.timeoutSeconds,
               options.keepOriginals, options.tune),
      seed(options.seed), mostHeld(mostHeldMicroBatches(program)), maxSkips_(options.maxSkips) {
  Metadata metadata = program.metadata();
  noEvaluation_ = metadata[kNoEvaluationKey];
  if (metadata.contains(kStateDictKey)) {
    for (const ModuleTensor& tensor : describeStateDict(metadata)) {
      if (findState(root(), tensor.path))
        awaited.insert(tensor.path);
    }
  }
  calls.resize(items(root().entries()).size());
  // The shapes refer to their steps.
  steps.reserve(items(root().steps()).size());
  for (const format::Step* step : items(root().steps()))
    prepare(*step, options.schedule);
}

void Trainer::Impl::prepare(const format::Step& description, const Schedule& schedule) {
  Routine apply = {.last = description.apply(),
                   .rate = scalarBuffer(*findState(root(), description.hyperparameters(), "rate"))};
  for (const format::Purpose purpose : Reports::kPurposes)
    apply.reports.push_back(scalarBuffer(*findReport(root(), description, purpose)));

  Device& device = executor.device();
  steps.push_back({description, device.prepare(apply), schedule});
  const auto addShape = [&](const auto& entries) {
    Routine whole = apply;
    whole.passes = {entries.count(), entries.accumulate()};
    shapes.push_back({.step = steps.back(),
                      .name = text(entries.name()),
                      .countEntry = entries.count(),
                      .accumulateEntry = entries.accumulate(),
                      .routine = device.prepare(whole),
                      .count = device.prepare({.passes = {entries.count(), -1}}),
                      .accumulate = device.prepare({.passes = {-1, entries.accumulate()}})});
  };
  addShape(description);
  for (const format::StepShape* shape : items(description.shapes()))
    addShape(*shape);
}

Trainer::Impl::StepShape& Trainer::Impl::shape(std::string_view name) {
  if (const auto found = std::ranges::find(shapes, name, &StepShape::name); found != shapes.end())
    return *found;
  // The name is empty, and so means the first, or else it is refused.
  return shapes[stepIndex(root(), name)];
}

void Trainer::Impl::needEvaluation(std::string_view action) const {
  if (!noEvaluation_.empty())
    refuse("cannot {}: {}", action, noEvaluation_);
}

void Trainer::Impl::needWeights() const {
  if (!awaited.empty())
    refuse("the program of a PyTorch module holds no weights, and '{}' has been given none; load "
           "its .pt2 archive, a "
           "checkpoint or a whole state dict first",
           *awaited.begin());
}

void Trainer::Impl::restartDraws() {
  evaluations = predictions = 0;
  std::ranges::fill(calls, 0);
  ++revision;
}

const format::State& Trainer::Impl::visibleState(std::string_view path) const {
  const format::State* state = findState(root(), path);
  if (!state || (state->role() != format::Role::Parameter && state->role() != format::Role::User))
    refuse("the program has no parameter or state '{}'", path);
  return *state;
}

const format::State& Trainer::Impl::keptOutput(const Step& step, std::string_view name) const {
  const format::State* state = findState(root(), step.description.outputs(), name);
  if (!state)
    refuse("the step keeps no output '{}'; list it in StepOptions::outputs", name);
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

const format::Buffer& Trainer::Impl::reportBuffer(const Step& step, format::Purpose purpose) const {
  return *findReport(root(), step.description, purpose)->tensor()->buffer();
}

void Trainer::Impl::check(const StepShape& shape, std::span<const Batch> given,
                          int32_t microBatches, int count) const {
  const std::array<int64_t, 4> call = {&shape - shapes.data(), stepsRun, microBatches, count};
  executor.world().together([&] { checkOwn(shape, given, microBatches); },
                            topicOf(Topic::step, checksumOf(std::as_bytes(std::span(call)))));
}

void Trainer::Impl::checkOwn(const StepShape& shape, std::span<const Batch> given,
                             int32_t microBatches) const {
  needOwnWeights("run a step");
  needWeights();
  if (microBatches == 0)
    refuse("a step needs at least one micro-batch");
  if (partial && (partial->step != &shape.step || partial->microBatches != microBatches))
    refuse("the step '{}' has run {} of its {} micro-batches; give it all {} again to go on, or "
           "call Trainer::abandonStep",
           text(partial->step->description.name()), partial->done, partial->microBatches,
           partial->microBatches);
  for (const Batch& batch : given) {
    for (const int entry :
         {shape.accumulateEntry, shape.countEntry, shape.step.description.apply()})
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

bool Trainer::Impl::runsInParts(size_t microBatches) const {
  return partial || std::cmp_greater(microBatches, mostHeld);
}

void Trainer::Impl::stage(StepShape& shape, std::span<const Batch> microBatches) {
  const auto total = static_cast<int32_t>(microBatches.size());
  check(shape, microBatches, total, total);
  executor.settleWeights();
  if (!runsInParts(total))
    shape.routine->stage(microBatches);
  stagedBatches_ = microBatches;
  staged = &shape;
}

StepResult Trainer::Impl::runStaged(const std::function<void()>& meanwhile) {
  if (!staged)
    refuse("no step is staged; call Trainer::stage first");
  needOwnWeights("run a step");
  const Recording recording(*this);
  StepShape& shape = *std::exchange(staged, nullptr);
  Step& step = shape.step;
  const auto total = static_cast<int32_t>(stagedBatches_.size());
  const float rate = nextRate(step);
  if (!runsInParts(total))
    return conclude(step, *shape.routine, total, rate, meanwhile);
  accumulateUpTo(shape, sourceOf(stagedBatches_), total, total);
  step.apply->stage(stagedBatches_.last(1));
  return conclude(step, *step.apply, total, rate, meanwhile);
}

StepResult Trainer::Impl::stream(StepShape& shape, int32_t microBatches, BatchBuffer& buffer,
                                 const Reader& read) {
  check(shape, {}, microBatches, microBatches);
  Step& step = shape.step;
  const Recording recording(*this);
  staged = nullptr;
  const float rate = nextRate(step);
  const auto source = [&](int32_t index, int entry) -> const Batch& {
    return readFor(entry, buffer, [&] {
      read(index, buffer);
      checkOwn(shape, {&buffer.batch(), 1}, microBatches);
    });
  };
  accumulateUpTo(shape, source, microBatches, microBatches);
  step.apply->stage({&buffer.batch(), 1});
  return conclude(step, *step.apply, microBatches, rate, {});
}

const Batch& Trainer::Impl::readFor(int entry, BatchBuffer& buffer,
                                    const std::function<void()>& fill) {
  executor.settleWeights();
  if (mostHeld == 0)
    buffer.borrow(placesOfInputs(program, executor.device(), entry));
  isReadingIntoArena_ = mostHeld == 0;
  try {
    executor.world().together(fill);
  } catch (...) {
    isReadingIntoArena_ = false;
    throw;
  }
  isReadingIntoArena_ = false;
  return buffer.batch();
}

StepResult Trainer::Impl::conclude(Step& step, PreparedRoutine& routine, int32_t microBatches,
                                   float rate, const std::function<void()>& meanwhile) {
  if (executor.world().size() > 1)
    formerRate_ = executor.readScalar<float>(hyperparameter(step, "rate"));
  Settings settings = settingsFor(microBatches);
  settings.rate = rate;
  routine.start(settings);
  try {
    if (meanwhile)
      meanwhile();
  } catch (...) {
    // The device's work cannot be undone, so the step must still be counted.
    finish(step, routine, microBatches, rate);
    throw;
  }
  return finish(step, routine, microBatches, rate);
}

void Trainer::Impl::advance(StepShape& shape, std::span<const Batch> microBatches, int count) {
  const auto total = static_cast<int32_t>(microBatches.size());
  check(shape, microBatches, total, count);
  const int32_t done = partial ? partial->done : 0;
  if (count <= done || count >= total)
    refuse("a step that has run {} of {} micro-batches cannot stop after {}; stop after a later "
           "one than {} and before the last, or end the step with Trainer::accumulate",
           done, total, count, done);
  const Recording recording(*this);
  staged = nullptr;
  accumulateUpTo(shape, sourceOf(microBatches), total, count);
  partial = {&shape.step, count, total};
}

void Trainer::Impl::accumulateUpTo(StepShape& shape, const Source& source, int32_t microBatches,
                                   int32_t end) {
  executor.settleWeights();
  // A bad index spoils the accumulated gradients, and so ends the step.
  const Partial pass =
      std::exchange(partial, std::nullopt).value_or(Partial{&shape.step, 0, microBatches});
  // A loss is a mean over the targets of all micro-batches, so all are counted first.
  if (pass.done == 0 && shape.countEntry >= 0)
    runPass(*shape.count, shape.countEntry, source, pass, microBatches);
  runPass(*shape.accumulate, shape.accumulateEntry, source, pass, end);
}

void Trainer::Impl::runPass(PreparedRoutine& routine, int entry, const Source& source, Partial pass,
                            int32_t end) {
  const auto stageOne = [&](int32_t index) {
    if (index < end)
      routine.stage({&source(index, entry), 1});
  };
  Settings settings = settingsFor(pass.microBatches);
  stageOne(pass.done);
  for (int32_t index = pass.done; index < end; ++index) {
    settings.firstMicroBatch = index;
    routine.start(settings);
    try {
      stageOne(index + 1);
    } catch (...) {
      executor.finish(routine);
      throw;
    }
    executor.finish(routine);
  }
}

Outputs Trainer::Impl::runForward(int entry, const Batch& batch, int64_t draw) {
  needWeights();
  if (isReadingIntoArena_)
    refuse("Data::read cannot run the trainer that it reads for: inputs this large go straight "
           "into that trainer's memory");
  executor.run(entry, batch, {.seed = seed, .step = stepsRun, .draw = draw});
  Outputs outputs;
  for (const format::Tensor* output : items(executor.withOutputsOf(entry).outputs())) {
    const std::string name(text(output->name()));
    if (isInteger(dtypeOf(output->element())))
      outputs.addIntegers(name, executor.read<int32_t>(*output));
    else
      outputs.emplace(name, executor.read(*output));
  }
  return outputs;
}

Evaluation Trainer::Impl::evaluate(int entry, const Batch& batch, int64_t draw) {
  return evaluationOf(runForward(entry, batch, draw));
}

std::vector<Evaluation> Trainer::Impl::evaluate(int entry, std::span<const Batch> batches,
                                                int64_t first) {
  if (batches.size() == 1)
    return {evaluate(entry, batches.front(), ownDraw(first))};
  needWeights();
  Settings settings = settingsFor(static_cast<int32_t>(batches.size()));
  settings.firstMicroBatch = static_cast<int32_t>(first);
  settings.draw = 0;
  const std::vector<float> values = executor.runEach(entry, batches, settings);
  std::vector<Evaluation> results;
  for (auto value = values.begin(); results.size() < batches.size();) {
    Outputs outputs;
    for (const format::Tensor* output : items(executor.withOutputsOf(entry).outputs()))
      outputs.emplace(text(output->name()), std::vector{*value++});
    results.push_back(evaluationOf(outputs));
  }
  return results;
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
  restartDraws();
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
  return checkedHyperparameter("rate",
                               step.schedule(report<int32_t>(step, format::Purpose::Updates)));
}

void Trainer::Impl::countSkips(Step& step, const StepResult& result) const {
  step.skipsInARow = result.skipped ? step.skipsInARow + 1 : 0;
  if (step.skipsInARow >= maxSkips_)
    throw DivergenceError(
        fmt::format("{} steps in a row, up to step {}, were skipped because their gradients or "
                    "new weights were not finite; lower the learning rate, or look for infinity "
                    "and NaN in the data",
                    step.skipsInARow, result.step),
        result);
}

} // namespace ingot
