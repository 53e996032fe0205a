#include "runtime/hyperparameters.h"
#include "runtime/profile/ceilings.h"
#include "runtime/profile/sums.h"
#include "runtime/program/reader.h"
#include "runtime/refuse.h"
#include "runtime/trainer_impl.h"

#include <utility>

namespace ingot {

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
  impl_->stage(impl_->step(step), microBatches);
}

bool Trainer::isStaged() const { return impl_->staged != nullptr; }

StepResult Trainer::runStaged(const std::function<void()>& meanwhile) {
  return impl_->runStaged(meanwhile);
}

void Trainer::advance(std::span<const Batch> microBatches, int count, std::string_view step) {
  impl_->advance(impl_->step(step), microBatches, count);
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
  const format::Step& description = impl_->step(step).description;
  if (description.evaluate() < 0)
    refuse("the step '{}' was compiled without an evaluation", text(description.name()));
  const Outputs outputs = impl_->runForward(description.evaluate(), batch);
  return {.loss = outputs.at("loss").at(0), .count = outputs.at("count").at(0)};
}

Outputs Trainer::predict(const Batch& batch) {
  if (impl_->root().predict() < 0)
    refuse("the program has nothing to predict; name a result with Graph::output before compiling");
  return impl_->runForward(impl_->root().predict(), batch);
}

std::vector<float> Trainer::get(std::string_view path) const {
  return impl_->executor.whole(impl_->visibleState(path)).readAll();
}

void Trainer::set(std::string_view path, std::span<const float> values) {
  impl_->executor.write(impl_->visibleState(path), values);
}

void Trainer::copyParameters(const Trainer& from, std::string_view prefix) {
  const std::vector<TensorInfo> parameters = program().parameters();
  const auto sourceOf = [&](const TensorInfo& target) { return std::string(prefix) + target.name; };
  for (const TensorInfo& parameter : parameters) {
    const Shape shape = wholeShape(from.impl_->visibleState(sourceOf(parameter)));
    if (shape != parameter.shape)
      refuse("cannot copy '{}' {} into '{}' {}", sourceOf(parameter), toString(shape),
             parameter.name, toString(parameter.shape));
  }
  for (const TensorInfo& parameter : parameters)
    set(parameter.name, from.get(sourceOf(parameter)));
}

std::vector<float> Trainer::gradient(std::string_view name, std::string_view step) const {
  const Impl::Step& chosen = impl_->step(step);
  const format::Program& root = impl_->root();
  if (const format::State* gradient = findState(root, chosen.description.gradients(), name)) {
    std::vector<float> values = impl_->executor.whole(*gradient).readAll();
    // Before the first step there is no divisor, and the gradients are zero.
    if (const auto divisor = impl_->report<float>(chosen, "gradient_divisor"); divisor != 0) {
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
  const format::State* state =
      findState(impl_->root(), impl_->step(step).description.outputs(), name);
  if (!state)
    refuse("the step keeps no output '{}'; list it in StepOptions::outputs", name);
  return impl_->executor.whole(*state).readAll();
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
