#include "tools/cli/run.h"

#include "tools/cli/progress.h"

#include <fmt/core.h>
#include <ingot/inspect.h>

#include <algorithm>
#include <utility>

namespace ingot::cli {

namespace {

constexpr double kDefaultValFraction = 0.1;
/// Enough tokens for a loss good to about three digits; more would only take time.
constexpr int64_t kMaxDefaultValTokens = 1 << 20;
constexpr double kDefaultRateDecay = 0.1;

} // namespace

Run::Run(RunFlags flags, TokenShape shape, int64_t vocabulary) : flags_(std::move(flags)) {
  flags_.check();
  openData(shape, vocabulary);
  if (flags_.evalEvery > 0 && !validation_)
    throw InputError("--eval-every needs validation data; give --val-data or --val-fraction");
  if (!flags_.log.empty())
    openLog();
}

void Run::openData(TokenShape shape, int64_t vocabulary) {
  TextOptions options = {.seed = flags_.seed, .vocabulary = vocabulary};
  if (!flags_.valData.empty()) {
    validation_ = TextData(flags_.valData, shape, options).inOrder();
  } else {
    options.heldOut = flags_.valFraction.value_or(kDefaultValFraction);
    options.maxHeldOut = flags_.valFraction ? 0 : std::max(kMaxDefaultValTokens, shape.seq + 1);
  }
  if (flags_.data.isRandom()) {
    training_ = std::make_unique<RandomTokens>(shape, vocabulary, flags_.seed);
    return;
  }
  auto corpus = std::make_unique<TextData>(flags_.data.files, shape, options);
  if (options.heldOut > 0)
    validation_ = corpus->heldOut();
  training_ = std::move(corpus);
}

void Run::openLog() {
  for (const std::filesystem::path& file : flags_.data.files)
    refuseToOverwrite(flags_.log, file, "the data");
  refuseToOverwrite(flags_.log, flags_.valData, "the data");
  log_.emplace(flags_.log);
}

Trainer Run::makeTrainer(const Program& program) const {
  const ProgramInfo info = inspect(program);
  flags_.step.microBatchesOn(info.dataRanks);
  const double rate = flags_.rate.value_or(info.hyperparameters.at("rate"));
  if (flags_.minRate > rate)
    throw InputError(fmt::format("--min-lr must not be above --lr, which is {}", rate));
  const Schedule schedule =
      cosineSchedule({.rate = rate,
                      .minRate = flags_.minRate.value_or(rate * kDefaultRateDecay),
                      .warmup = flags_.warmup,
                      .steps = flags_.steps});
  Trainer trainer(program,
                  {.seed = flags_.seed, .threads = flags_.step.threads, .schedule = schedule});

  const auto set = [&](std::string_view flag, std::string_view name, const auto& value) {
    if (!value)
      return;
    if (!info.hyperparameters.contains(name))
      throw InputError(fmt::format("{} does not apply: the program was compiled without '{}'; "
                                   "leave it out, or compile with it",
                                   flag, name));
    trainer.setHyperparameter(name, static_cast<double>(*value));
  };
  set("--beta1", "beta1", flags_.beta1);
  set("--beta2", "beta2", flags_.beta2);
  set("--weight-decay", "weight_decay", flags_.weightDecay);
  set("--clip", "clip", flags_.clip);
  set("--loss-scale", "loss_scale", flags_.step.lossScale);
  set("--scale-interval", "scale_interval", flags_.step.scaleInterval);
  return trainer;
}

TrainResult Run::train(Trainer& trainer) {
  Progress progress(flags_.steps);
  const auto record = [&](const auto& event) {
    if (log_)
      log_->write(event);
    progress.show(event);
  };
  return ingot::train(
      trainer, *training_,
      {.steps = flags_.steps,
       .microBatches = flags_.step.microBatchesOn(inspect(trainer.program()).dataRanks),
       .validation = validation_ ? &*validation_ : nullptr,
       .evalEvery = flags_.evalEvery,
       .evalBatches = flags_.evalBatches,
       .onStep = record,
       .onValidation = record,
       .onValidationBatch = [&](int64_t done, int64_t total) {
         progress.showEvaluating(done, total);
       }});
}

} // namespace ingot::cli
