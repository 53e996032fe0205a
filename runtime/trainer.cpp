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
    std::unique_ptr<PreparedRoutine> routine;
    Schedule schedule;
    int skipsInARow = 0;
  };

  Impl(Program source, const TrainerOptions& options)
      : program(std::move(source)), executor(program, options.seed, options.threads),
        seed_(options.seed), maxSkips_(options.maxSkips) {
    for (const format::Step* step : items(root().steps()))
      steps_.push_back({*step, executor.device().prepare(routineOf(*step)), options.schedule});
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

  void stage(Step& step, std::span<const Batch> microBatches) {
    if (microBatches.empty())
      refuse("a step needs at least one micro-batch");
    const format::Step& entries = step.description;
    for (const Batch& batch : microBatches) {
      for (const int entry : {entries.count(), entries.accumulate(), entries.apply()})
        executor.checkFeeds(entry, batch);
    }
    step.routine->stage(microBatches);
    staged = &step;
  }

  StepResult runStaged(const std::function<void()>& meanwhile) {
    if (!staged)
      refuse("no step is staged; call Trainer::stage first");
    Step& step = *std::exchange(staged, nullptr);
    const float rate = nextRate(step);
    step.routine->start({.seed = seed_, .step = stepsRun, .rate = rate});
    try {
      if (meanwhile)
        meanwhile();
    } catch (...) {
      // The device cannot be called back, so the step must still be counted.
      finish(step, rate);
      throw;
    }
    return finish(step, rate);
  }

  /// Runs an entry that changes no state.
  Outputs runForward(int entry, const Batch& batch) {
    executor.run(entry, batch, {.seed = seed_, .step = stepsRun});
    Outputs outputs;
    for (const format::Tensor* output : items(root().entries()->Get(entry)->outputs()))
      outputs.emplace(text(output->name()), executor.read(*output));
    return outputs;
  }

  Program program;
  Executor executor;
  int64_t stepsRun = 0;
  Step* staged = nullptr;

private:
  /// What comes back with every step.
  struct Reports {
    static constexpr std::array kNames = {"loss", "grad_norm", "loss_scale", "skipped"};
    float loss, gradNorm, lossScale;
    int32_t skipped;
  };

  Routine routineOf(const format::Step& step) const {
    const auto scalar = [&](const NamedStates* list, std::string_view name) {
      const format::Buffer& buffer = *findState(root(), list, name)->tensor()->buffer();
      return format::Buffer(buffer.space(), buffer.offset(), sizeof(float));
    };
    Routine routine = {.passes = {step.count(), step.accumulate()},
                       .last = step.apply(),
                       .rate = scalar(step.hyperparameters(), "rate")};
    for (const char* name : Reports::kNames)
      routine.reports.push_back(scalar(step.reports(), name));
    return routine;
  }

  StepResult finish(Step& step, float rate) {
    Reports reports = {};
    executor.finish(*step.routine, std::as_writable_bytes(std::span(&reports, 1)));
    const StepResult result = {.step = ++stepsRun,
                               .loss = reports.loss,
                               .gradNorm = reports.gradNorm,
                               .rate = rate,
                               .lossScale = reports.lossScale,
                               .skipped = reports.skipped != 0};
    countSkips(step, result);
    return result;
  }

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

  uint64_t seed_;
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

uint64_t Trainer::allocatedBytes() const { return impl_->executor.device().allocatedBytes(); }

} // namespace ingot
