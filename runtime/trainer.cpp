#include "runtime/executor.h"
#include "runtime/hyperparameters.h"
#include "runtime/program/reader.h"
#include "runtime/refuse.h"

#include <ingot/trainer.h>

#include <utility>

namespace ingot {

class Trainer::Impl {
public:
  /// One of the program's steps, and what the host keeps for it.
  struct Step {
    const format::Step& description;
    Schedule schedule;
    int skipsInARow = 0;
  };

  Impl(Program source, const TrainerOptions& options)
      : program(std::move(source)), executor(program, options.seed, options.threads),
        maxSkips_(options.maxSkips) {
    for (const format::Step* step : items(root().steps()))
      steps_.push_back({*step, options.schedule});
  }

  const format::Program& root() const { return executor.program(); }
  Step& step(std::string_view name) { return steps_[stepIndex(root(), name)]; }

  /// A parameter or a state of the user's.
  const format::Tensor& visibleState(std::string_view path) const {
    const format::State* state = findState(root(), path);
    if (!state || (state->role() != format::Role::Parameter && state->role() != format::Role::User))
      refuse("the program has no parameter or state '{}'", path);
    return *state->tensor();
  }

  const format::Buffer& hyperparameter(const Step& step, std::string_view name) const {
    if (const format::State* state = findState(root(), step.description.hyperparameters(), name))
      return *state->tensor()->buffer();
    std::string known;
    for (const format::NamedState* named : items(step.description.hyperparameters()))
      known += fmt::format("{}'{}'", known.empty() ? "" : ", ", text(named->name()));
    refuse("the step '{}' has no hyperparameter '{}'; it has {}", text(step.description.name()),
           name, known);
  }

  template <class Value> Value report(const Step& step, std::string_view name) const {
    return executor.readScalar<Value>(
        *findState(root(), step.description.reports(), name)->tensor()->buffer());
  }

  StepResult runStep(Step& step, std::span<const Batch> microBatches) {
    if (microBatches.empty())
      refuse("a step needs at least one micro-batch");
    const format::Step& entries = step.description;
    for (const Batch& batch : microBatches) {
      for (const int entry : {entries.count(), entries.accumulate(), entries.apply()})
        executor.checkFeeds(entry, batch);
    }
    const float rate = nextRate(step);

    Position position = {.step = stepsRun, .microBatches = static_cast<int>(microBatches.size())};
    for (const int entry : {entries.count(), entries.accumulate()}) {
      for (position.microBatch = 0; position.microBatch < position.microBatches;
           ++position.microBatch)
        executor.run(entry, microBatches[position.microBatch], position);
    }
    // Nothing lasting has changed so far, so bad input has left no trace.
    position.microBatch = 0;
    executor.writeScalar(hyperparameter(step, "rate"), rate);
    executor.run(entries.apply(), microBatches.back(), position);

    const StepResult result = {.step = ++stepsRun,
                               .loss = report<float>(step, "loss"),
                               .gradNorm = report<float>(step, "grad_norm"),
                               .rate = rate,
                               .lossScale = report<float>(step, "loss_scale"),
                               .skipped = report<int32_t>(step, "skipped") != 0};
    countSkips(step, result);
    return result;
  }

  /// Runs an entry that changes no state.
  Outputs runForward(int entry, const Batch& batch) {
    executor.checkFeeds(entry, batch);
    executor.run(entry, batch, {.step = stepsRun});
    Outputs outputs;
    for (const format::Tensor* output : items(root().entries()->Get(entry)->outputs()))
      outputs.emplace(text(output->name()), executor.read(*output));
    return outputs;
  }

  Program program;
  Executor executor;
  int64_t stepsRun = 0;

private:
  float nextRate(const Step& step) const {
    if (!step.schedule)
      return executor.readScalar<float>(hyperparameter(step, "rate"));
    return checkedHyperparameter("rate", step.schedule(report<int32_t>(step, "updates")));
  }

  void countSkips(Step& step, const StepResult& result) const {
    step.skipsInARow = result.skipped ? step.skipsInARow + 1 : 0;
    if (step.skipsInARow >= maxSkips_)
      throw DivergenceError(
          fmt::format(
              "{} steps in a row, up to step {}, were skipped because their gradients were "
              "not finite; lower the learning rate, or look for infinity and NaN in the data",
              step.skipsInARow, result.step),
          result);
  }

  int maxSkips_;
  std::vector<Step> steps_;
};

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
  return impl_->runStep(impl_->step(step), microBatches);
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
  return impl_->executor.read(impl_->visibleState(path));
}

void Trainer::set(std::string_view path, std::span<const float> values) {
  impl_->executor.write(impl_->visibleState(path), values);
}

void Trainer::copyParameters(const Trainer& from, std::string_view prefix) {
  const std::vector<TensorInfo> parameters = program().parameters();
  const auto sourceOf = [&](const TensorInfo& target) { return std::string(prefix) + target.name; };
  for (const TensorInfo& parameter : parameters) {
    const Shape shape = shapeOf(from.impl_->visibleState(sourceOf(parameter)).shape());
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
    std::vector<float> values = impl_->executor.read(*gradient->tensor());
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
  return std::vector<float>(elementCount(shapeOf(state->tensor()->shape())));
}

std::vector<float> Trainer::output(std::string_view name, std::string_view step) const {
  const format::State* state =
      findState(impl_->root(), impl_->step(step).description.outputs(), name);
  if (!state)
    refuse("the step keeps no output '{}'; list it in StepOptions::outputs", name);
  return impl_->executor.read(*state->tensor());
}

double Trainer::hyperparameter(std::string_view name, std::string_view step) const {
  return impl_->executor.readScalar<float>(impl_->hyperparameter(impl_->step(step), name));
}

void Trainer::setHyperparameter(std::string_view name, double value, std::string_view step) {
  Impl::Step& chosen = impl_->step(step);
  const format::Buffer& buffer = impl_->hyperparameter(chosen, name);
  impl_->executor.writeScalar(buffer, checkedHyperparameter(name, value));
  if (name == "rate")
    chosen.schedule = {};
}

void Trainer::setSchedule(Schedule schedule, std::string_view step) {
  impl_->step(step).schedule = std::move(schedule);
}

int64_t Trainer::stepsRun() const { return impl_->stepsRun; }

const Program& Trainer::program() const { return impl_->program; }

uint64_t Trainer::allocatedBytes() const { return impl_->executor.allocatedBytes(); }

} // namespace ingot
