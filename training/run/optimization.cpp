#include "training/run/optimization.h"

#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"

#include <ingot/inspect.h>
#include <ingot/model_metadata.h>
#include <ingot/state_dict.h>

#include <array>

namespace ingot {

namespace {

constexpr double kDefaultDecay = 0.1;
// The learning rate for fresh weights undoes what trained ones have learnt. Adapters start at zero.
constexpr double kFineTuningLearningRate = 1e-4;
constexpr double kLoraLearningRate = 5e-4;
/// SGD's learning rates are this many times AdamW's.
constexpr double kSgdFactor = 100;
constexpr int64_t kLongestWarmup = 100;

/// The options that a program was compiled with.
RunOptions optionsOf(const Program& program) {
  RunOptions options;
  options.inherit(program.metadata(), Recorded::withModel);
  return options;
}

/// Whether flags chose the optimizer, as they do for the zoo and for `--model FILE.pt2`.
bool isOfFlags(const Metadata& program) {
  return modelIn(program) || program.contains(kExportedGraphKey);
}

} // namespace

void checkOptimizer(const RunOptions& options, const Program& program) {
  const RunOptions compiled = optionsOf(program);
  for (const auto& [flag, isSame] :
       {std::pair{"--optimizer", options.optimizer == compiled.optimizer},
        {"--lazy-tables", options.lazyTables == compiled.lazyTables},
        {"--average", options.average == compiled.average}}) {
    if (options.has(flag) && !(isOfFlags(program.metadata()) && isSame))
      refuse("{} is not as the program was compiled; leave it out, or compile with it", flag);
  }
  if (options.averaged && !inspect(program).hyperparameters.contains("average_start"))
    refuse("--averaged needs a program that keeps averaged weights; compile it with --average");
}

ScheduleOptions chooseSchedule(RunOptions& options, const Program& program, bool fineTunes) {
  // Any other program keeps the learning rate that its author chose.
  if (const Metadata metadata = program.metadata(); fineTunes && isOfFlags(metadata)) {
    options.learningRate = options.learningRate.value_or(
        (metadata.contains(kLoraRankKey) ? kLoraLearningRate : kFineTuningLearningRate) *
        (optionsOf(program).optimizer == OptimizerKind::sgd ? kSgdFactor : 1));
    options.warmup = options.warmup.value_or(std::min(options.train.steps / 10, kLongestWarmup));
  }
  if (options.has("--decay-fraction") && options.schedule != ScheduleKind::wsd)
    warn("--decay-fraction has no effect without --schedule wsd");
  const double peak = options.learningRate.value_or(inspect(program).hyperparameters.at("rate"));
  if (options.minLearningRate > peak)
    refuse("--min-lr must not be above --lr, which is {}", peak);
  return {.rate = peak,
          .minRate = options.minLearningRate.value_or(peak * kDefaultDecay),
          .warmup = options.warmup.value_or(0),
          .steps = options.train.steps,
          .decayFraction = options.decayFraction};
}

Schedule scheduleOf(ScheduleKind kind, const ScheduleOptions& options) {
  // In the order of ScheduleKind.
  constexpr std::array kSchedules = {cosineSchedule, linearSchedule, wsdSchedule, constantSchedule};
  return kSchedules.at(static_cast<size_t>(kind))(options);
}

std::string describe(ScheduleKind kind, const ScheduleOptions& options) {
  std::string text =
      fmt::format("learning rate {:.3g} after {} steps of warm-up", options.rate, options.warmup);
  if (kind == ScheduleKind::constant)
    return text;
  text += fmt::format(", falling to {:.3g} by step {}", options.minRate, options.steps);
  if (kind == ScheduleKind::wsd)
    text += fmt::format(", over the last {:.3g}% of the steps", 100 * options.decayFraction);
  return text;
}

} // namespace ingot
