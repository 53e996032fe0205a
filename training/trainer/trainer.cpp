#include "runtime/base/elements.h"
#include "runtime/base/refuse.h"
#include "runtime/executor/ceilings.h"
#include "runtime/profile/sums.h"
#include "runtime/program/reader.h"
#include "training/trainer/hyperparameters.h"
#include "training/trainer/integers.h"
#include "training/trainer/trainer_impl.h"

#include <cmath>
#include <utility>

namespace ingot {

namespace {

std::vector<float> floatsOf(const WholeTensor& tensor, std::string_view name,
                            std::string_view instead) {
  return tensor.dtype() == i32 ? exactFloats(tensor.readAll<int32_t>(), name, instead)
                               : tensor.readAll();
}

void checkHoldsIntegers(const format::State& state, std::string_view name) {
  if (!isInteger(wholeType(state)))
    refuse("'{}' is {}, not i32 or boolean", name, toString(wholeType(state)));
}

std::vector<int32_t> integersOf(const Executor& executor, const format::State& state,
                                std::string_view name) {
  checkHoldsIntegers(state, name);
  return executor.whole(state).readAll<int32_t>();
}

/// The state of the source that `state` of another program takes its values from, or null.
const format::State* namesakeOf(const format::State& state, const format::Program& source,
                                std::string_view prefix) {
  const std::string path(text(state.tensor()->name()));
  for (const std::string& name : {std::string(prefix) + path, path}) {
    const format::State* other = findState(source, name);
    if (other && other->role() == format::Role::User && wholeShape(*other) == wholeShape(state) &&
        wholeType(*other) == wholeType(state))
      return other;
  }
  return nullptr;
}

} // namespace

Trainer::Trainer(const Program& program, const TrainerOptions& options) {
  if (options.maxSkips < 1)
    refuse("maxSkips must be at least 1, not {}", options.maxSkips);
  impl_ = std::make_unique<Impl>(program, options);
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

StepResult Trainer::step(const Batch& batch, std::string_view step) {
  return accumulate(std::span(&batch, 1), step);
}

StepResult Trainer::accumulate(std::span<const Batch> microBatches, std::string_view step) {
  stage(microBatches, step);
  return runStaged();
}

void Trainer::stage(std::span<const Batch> microBatches, std::string_view step) {
  impl_->stage(impl_->shape(step), microBatches);
}

bool Trainer::isStaged() const { return impl_->staged != nullptr; }

StepResult Trainer::runStaged(const std::function<void()>& meanwhile) {
  return impl_->runStaged(meanwhile);
}

void Trainer::advance(std::span<const Batch> microBatches, int count, std::string_view step) {
  impl_->advance(impl_->shape(step), microBatches, count);
}

std::optional<PartialStep> Trainer::partialStep() const {
  if (!impl_->partial)
    return std::nullopt;
  const auto [step, done, microBatches] = *impl_->partial;
  return PartialStep{.step = std::string(text(step->description.name())),
                     .done = done * impl_->dataRanks(),
                     .microBatches = microBatches * impl_->dataRanks()};
}

void Trainer::abandonStep() {
  impl_->staged = nullptr;
  impl_->partial.reset();
}

Evaluation Trainer::evaluate(const Batch& batch, std::string_view step) {
  impl_->needEvaluation("evaluate");
  const Evaluation result = impl_->evaluate(evaluationEntry(impl_->root(), step), batch,
                                            impl_->ownDraw(impl_->evaluations));
  ++impl_->evaluations;
  return result;
}

Outputs Trainer::predict(const Batch& batch) {
  impl_->needEvaluation("predict");
  if (impl_->root().predict() < 0)
    refuse("the program has nothing to predict; name a result with Graph::output before compiling");
  Outputs outputs =
      impl_->runForward(impl_->root().predict(), batch, impl_->ownDraw(impl_->predictions));
  ++impl_->predictions;
  return outputs;
}

Outputs Trainer::call(std::string_view function, const Batch& batch) {
  const int entry = functionEntry(impl_->root(), function);
  ++impl_->revision;
  Outputs outputs = impl_->runForward(entry, batch, impl_->ownDraw(impl_->calls[entry]));
  ++impl_->calls[entry];
  return outputs;
}

std::vector<float> Trainer::get(std::string_view path) const {
  return floatsOf(impl_->executor.whole(impl_->visibleState(path)), path,
                  "Trainer::getIntegers or ingot_get_integers");
}

void Trainer::set(std::string_view path, std::span<const float> values) {
  ++impl_->revision;
  const format::State& state = impl_->visibleState(path);
  impl_->executor.write(state, values);
  impl_->markAsGiven(state);
}

std::vector<int32_t> Trainer::getIntegers(std::string_view path) const {
  return integersOf(impl_->executor, impl_->visibleState(path), path);
}

void Trainer::setIntegers(std::string_view path, std::span<const int32_t> values) {
  const format::State& state = impl_->visibleState(path);
  checkHoldsIntegers(state, path);
  ++impl_->revision;
  impl_->executor.write(state, values);
  impl_->markAsGiven(state);
}

void Trainer::copyParameters(const Trainer& from, std::string_view prefix) {
  from.impl_->needWeights();
  std::vector<std::pair<const format::State*, const format::State*>> copies;
  for (const format::State* state : items(impl_->root().states())) {
    if (state->role() == format::Role::User) {
      if (const format::State* source = namesakeOf(*state, from.impl_->root(), prefix))
        copies.emplace_back(state, source);
    } else if (state->role() == format::Role::Parameter) {
      const std::string path(text(state->tensor()->name()));
      const format::State& source = from.impl_->visibleState(std::string(prefix) + path);
      if (wholeShape(source) != wholeShape(*state))
        refuse("cannot copy '{}{}' {} into '{}' {}", prefix, path, toString(wholeShape(source)),
               path, toString(wholeShape(*state)));
      copies.emplace_back(state, &source);
    }
  }
  ++impl_->revision;
  for (const auto& [state, source] : copies) {
    impl_->executor.copy(*state, from.impl_->executor.whole(*source));
    impl_->markAsGiven(*state);
  }
}

std::vector<float> Trainer::gradient(std::string_view name, std::string_view step) const {
  const Impl::Step& chosen = impl_->step(step);
  const format::Program& root = impl_->root();
  if (const format::State* gradient = findState(root, chosen.description.gradients(), name)) {
    std::vector<float> values = impl_->executor.whole(*gradient).readAll();
    // Before the first step there is no divisor, and the gradients are zero.
    if (const auto divisor = impl_->report<float>(chosen, format::Purpose::GradientDivisor);
        divisor != 0) {
      for (float& value : values)
        value /= divisor;
    }
    return values;
  }
  const format::State* state = findState(root, name);
  if (!state || state->role() != format::Role::Parameter)
    refuse("'{}' is neither a parameter nor in the step's StepOptions::inputGradients", name);
  return std::vector<float>(elementCount(wholeShape(*state)));
}

std::vector<float> Trainer::output(std::string_view name, std::string_view step) const {
  return floatsOf(impl_->executor.whole(impl_->keptOutput(impl_->step(step), name)), name,
                  "Trainer::outputIntegers");
}

std::vector<int32_t> Trainer::outputIntegers(std::string_view name, std::string_view step) const {
  return integersOf(impl_->executor, impl_->keptOutput(impl_->step(step), name), name);
}

double Trainer::hyperparameter(std::string_view name, std::string_view step) const {
  return impl_->executor.readScalar<float>(impl_->hyperparameter(impl_->step(step), name));
}

void Trainer::setHyperparameter(std::string_view name, double value, std::string_view step) {
  Impl::Step& chosen = impl_->step(step);
  const format::Buffer& buffer = impl_->hyperparameter(chosen, name);
  const float checked = checkedHyperparameter(name, value);
  if (name == "loss_scale" && impl_->partial && impl_->partial->step == &chosen &&
      checked != impl_->executor.readScalar<float>(buffer))
    refuse("the loss scale cannot change in the middle of a step, whose gradients carry it");
  if (name == "epsilon" && !std::isnormal(checked) &&
      !findReport(impl_->root(), chosen.description, format::Purpose::Trial))
    refuse("the hyperparameter 'epsilon' must be above 0 in f32, not {}: a gradient of 0 would "
           "make its weight NaN",
           value);
  impl_->executor.writeScalar(buffer, checked);
  if (name == "rate")
    chosen.schedule = {};
}

void Trainer::setSchedule(Schedule schedule, std::string_view step) {
  impl_->step(step).schedule = std::move(schedule);
}

void Trainer::startProfile(int tracedSteps) {
  const Executor& executor = impl_->executor;
  // The ranks' clocks start together.
  executor.world().together([&] {
    if (impl_->recorder)
      refuse("a profile has been started already; call Trainer::stopProfile first");
    if (tracedSteps < 0)
      refuse("cannot trace {} steps", tracedSteps);
  });
  impl_->recorder = std::make_unique<Recorder>(impl_->root(), executor.threads(), tracedSteps);
}

Profile Trainer::stopProfile() {
  const Executor& executor = impl_->executor;
  executor.world().together([&] {
    if (!impl_->recorder)
      refuse("no profile has been started; call Trainer::startProfile first");
  });
  Profile profile = std::exchange(impl_->recorder, nullptr)->finish(executor.world());
  profile.ceilings = ceilingsFor(impl_->root(), executor.threads(), executor.world());
  addSums(profile);
  return profile;
}

int64_t Trainer::stepsRun() const { return impl_->stepsRun; }

uint64_t Trainer::seed() const { return impl_->seed; }

int64_t Trainer::dataPosition(int microBatches) const {
  return impl_->firstDataPosition + ((impl_->stepsRun - impl_->firstStep) * microBatches);
}

const Program& Trainer::program() const { return impl_->program; }

int Trainer::dataRank() const { return impl_->dataRank(); }

double Trainer::timeoutSeconds() const { return impl_->executor.world().timeoutSeconds(); }

uint64_t Trainer::allocatedBytes() const { return impl_->executor.device().allocatedBytes(); }

} // namespace ingot
