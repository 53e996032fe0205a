#include "tools/ingot/run.h"

#include "tools/ingot/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace ingot::cli {

namespace {

constexpr double kDefaultValFraction = 0.1;
/// Enough tokens for a loss good to about three digits; more would only take time.
constexpr int64_t kMaxDefaultValTokens = 1 << 20;
constexpr double kDefaultRateDecay = 0.1;
/// A step's micro-batches are all in memory at once.
constexpr int64_t kMaxMicroBatches = 1 << 16;

void checkCombination(const RunFlags& flags) {
  const auto refuseIf = [](bool wrong, const char* message) {
    if (wrong)
      throw InputError(message);
  };
  const bool holdsOut = flags.valFraction.value_or(0) > 0;
  refuseIf(holdsOut && flags.data.isRandom(),
           "--val-fraction needs text: random tokens have no tail to hold out");
  refuseIf(holdsOut && !flags.valData.empty(),
           "--val-fraction and --val-data both choose the validation data; give one of them");
  refuseIf(flags.evalBatches > 0 && flags.evalEvery == 0,
           "--eval-batches shortens the evaluations on the way, so it needs --eval-every");
  refuseIf(flags.minRate.value_or(0) > flags.rate, "--min-lr must not be above --lr");
}

} // namespace

Flag DataSource::flag() {
  return {"--data", "FILE|random", "Text files, read as bytes, or uniform random tokens",
          [this](const std::string& file) { files.emplace_back(file); }, Arity::list};
}

bool DataSource::isRandom() const {
  if (files.empty())
    throw InputError("--data is missing; give one or more text files, or random");
  const bool random = std::ranges::find(files, "random") != files.end();
  if (random && files.size() > 1)
    throw InputError("--data takes either files or random; a file of that name is ./random");
  return random;
}

Flag threadsFlag(int& threads) {
  return {"--threads", "N", "Changes no bit of any result (default: one for each core)",
          whole(threads, 0, kMaxThreads)};
}

Flag seedFlag(uint64_t& seed) {
  return {"--seed", "N", "Decides the initial weights and all else that is random (default: 0)",
          whole(seed, 0, std::numeric_limits<uint64_t>::max())};
}

FlagGroup StepFlags::group() {
  return {"Step",
          {
              threadsFlag(threads),
              {"--accumulate", "M", "Micro-batches in a step (default: 1)",
               whole(microBatches, 1, kMaxMicroBatches)},
              {"--loss-scale", "N", "Scales the loss in any precision, from this (default: 65536)",
               real(lossScale, 1)},
              {"--scale-interval", "N", "Clean steps before the loss scale grows (default: 2000)",
               whole(scaleInterval, 1)},
          }};
}

std::vector<FlagGroup> RunFlags::groups() {
  const FlagGroup dataFlags = {
      "Data",
      {
          data.flag(),
          {"--val-fraction", "F", "The tail to hold out, or 0 (default: 0.1, at most 1 MiB)",
           real(valFraction, 0, 1)},
          {"--val-data", "FILE", "Text to validate on instead of the tail", text(valData)},
          {"--eval-every", "N", "Validates every N steps as well as at the end",
           whole(evalEvery, 0)},
          {"--eval-batches", "N", "Micro-batches in each of those (default: all)",
           whole(evalBatches, 0)},
      }};
  const FlagGroup runFlags = {
      "Run",
      {
          {"--steps", "N", fmt::format("Default: {}", steps), whole(steps, 1)},
          seedFlag(seed),
          {"--log", "FILE", "Writes a line of JSON for each step and evaluation", text(log)},
      }};
  const FlagGroup optimizerFlags = {
      "AdamW",
      {
          {"--lr", "X", fmt::format("The peak learning rate (default: {})", rate), real(rate, 0)},
          {"--min-lr", "X", "Where the cosine decay ends (default: a tenth of --lr)",
           real(minRate, 0)},
          {"--warmup", "N", fmt::format("Steps of linear warm-up (default: {})", warmup),
           whole(warmup, 0)},
          {"--beta1", "X", fmt::format("Default: {}", beta1), real(beta1, 0, 1)},
          {"--beta2", "X", fmt::format("Default: {}", beta2), real(beta2, 0, 1)},
          {"--weight-decay", "X", fmt::format("On matrices only (default: {})", weightDecay),
           real(weightDecay, 0)},
          {"--clip", "X", fmt::format("The largest gradient norm, or 0 (default: {})", clip),
           real(clip, 0)},
      }};
  return {dataFlags, runFlags, step.group(), optimizerFlags};
}

Run::Run(RunFlags flags, TokenShape shape, int64_t vocabulary) : flags_(std::move(flags)) {
  checkCombination(flags_);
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
  std::vector<std::filesystem::path> inputs = flags_.data.files;
  inputs.emplace_back(flags_.valData);
  for (const std::filesystem::path& input : inputs) {
    std::error_code eitherIsMissing;
    if (std::filesystem::equivalent(input, flags_.log, eitherIsMissing))
      throw InputError(fmt::format("--log '{}' would overwrite the data", flags_.log));
  }
  log_.emplace(flags_.log);
}

Trainer Run::makeTrainer(const Program& program) const {
  const Schedule schedule =
      cosineSchedule({.rate = flags_.rate,
                      .minRate = flags_.minRate.value_or(flags_.rate * kDefaultRateDecay),
                      .warmup = flags_.warmup,
                      .steps = flags_.steps});
  Trainer trainer(program,
                  {.seed = flags_.seed, .threads = flags_.step.threads, .schedule = schedule});
  trainer.setHyperparameter("beta1", flags_.beta1);
  trainer.setHyperparameter("beta2", flags_.beta2);
  trainer.setHyperparameter("weight_decay", flags_.weightDecay);
  trainer.setHyperparameter("clip", flags_.clip);
  if (const auto& scale = flags_.step.lossScale)
    trainer.setHyperparameter("loss_scale", *scale);
  if (const auto& interval = flags_.step.scaleInterval)
    trainer.setHyperparameter("scale_interval", static_cast<double>(*interval));
  return trainer;
}

TrainResult Run::train(Trainer& trainer) {
  Progress progress(flags_.steps);
  const auto record = [&](const auto& event) {
    if (log_)
      log_->write(event);
    progress.show(event);
  };
  return ingot::train(trainer, *training_,
                      {.steps = flags_.steps,
                       .microBatches = flags_.step.microBatches,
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
