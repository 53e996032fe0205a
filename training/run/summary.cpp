#include "training/run/summary.h"

#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "runtime/executor/ceilings.h"
#include "runtime/program/reader.h"

#include <fmt/format.h>
#include <ingot/estimate.h>
#include <ingot/inspect.h>
#include <ingot/model_metadata.h>

#include <algorithm>
#include <set>

namespace ingot {

namespace {

int64_t trainableParameters(const Program& program) {
  std::set<std::string_view> trained;
  for (const format::Group* group : items(rootOf(program).steps()->Get(0)->groups())) {
    for (const flatbuffers::String* path : items(group->parameters()))
      trained.insert(text(path));
  }
  int64_t count = 0;
  for (const TensorInfo& parameter : program.parameters())
    count += trained.contains(parameter.name) ? elementCount(parameter.shape) : 0;
  return count;
}

/// What one step takes on all ranks together.
struct GlobalBatch {
  GlobalBatch(const RunOptions& options, const Program& program)
      : isText(readsText(program)), dataRanks(program.dataRanks()),
        microBatches(options.train.microBatches) {
    for (const TensorInfo& input : program.inputs())
      tokensPerRow = isText && input.name == "ids" ? input.shape.back() : tokensPerRow;
    rows = unitsPerMicroBatch(program) / tokensPerRow;
  }

  int64_t size() const { return rows * microBatches; }

  bool isText;
  int64_t dataRanks;
  int64_t microBatches;
  /// Of a micro-batch.
  int64_t rows = 1;
  int64_t tokensPerRow = 1;
};

std::string roughly(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  constexpr double kDay = 24 * kHour;
  for (const auto& [length, name] :
       {std::pair(kDay, "days"), {kHour, "hours"}, {kMinute, "minutes"}}) {
    if (seconds >= 2 * length)
      return fmt::format("{:.0f} {}", seconds / length, name);
  }
  return fmt::format("{:.0f} s", std::max(seconds, 1.0));
}

} // namespace

void noteSummary(const RunOptions& options, const Trainer& trainer) {
  const Program& program = trainer.program();
  const int threads = threadCount(rootOf(program), options.trainer.threads);
  const Plan plan = program.plan({.threads = threads, .microBatches = options.train.microBatches});
  if (const uint64_t most = options.cluster.memory;
      most > 0 && plan.peakBytes - plan.parts.scratch > most)
    refuse("the plan needs {} on a rank, and --device-memory is {}; give --layout auto or "
           "--memory-budget, or shrink the batch",
           formatBytes(plan.peakBytes), formatBytes(most));
  const int64_t trainable = trainableParameters(program);
  note("{} parameters, {} of them trainable ({:.3g}%); {} of memory{}", plan.parameters, trainable,
       100.0 * static_cast<double>(trainable) /
           static_cast<double>(std::max<uint64_t>(plan.parameters, 1)),
       formatBytes(trainer.allocatedBytes()), program.ranks() > 1 ? " on each rank" : "");

  const GlobalBatch batch(options, program);
  note("global batch size {}{} (batch {} x accumulation {} x data ranks {})", batch.size(),
       batch.isText ? fmt::format(", of {} tokens each", batch.tokensPerRow) : "", batch.rows,
       batch.microBatches / batch.dataRanks, batch.dataRanks);
  if (const auto stages = static_cast<int64_t>(rootOf(program).stages());
      batch.microBatches / batch.dataRanks < stages)
    warn(fmt::format(
        "a pipeline of {} stages is idle for much of a step with fewer micro-batches than stages; "
        "raise --accumulate to {} or more, and lower --batch to keep the global batch",
        stages, 4 * stages * batch.dataRanks));

  const Estimate step =
      estimate(program, {.threads = threads,
                         .microBatches = options.train.microBatches,
                         .cluster = withThisCpusRate(options.cluster, rootOf(program), threads)});
  const auto steps = static_cast<double>(options.train.steps - trainer.stepsRun());
  note("{:.0f} {}steps will see up to {:.0f} {}; estimated time {}, without validation", steps,
       trainer.stepsRun() > 0 ? "more " : "",
       steps * static_cast<double>(batch.size() * batch.tokensPerRow), unitOf(program),
       roughly(steps * step.stepMilliseconds / 1e3));
}

Metadata settingsOf(RunOptions options, const Trainer& trainer,
                    const std::optional<ScheduleOptions>& schedule) {
  const Program& program = trainer.program();
  const Metadata metadata = program.metadata();
  options.inherit(metadata, Recorded::withModel);
  if (schedule) {
    options.learningRate = schedule->rate;
    options.minLearningRate = schedule->minRate;
    options.warmup = schedule->warmup;
  }
  // The loss scale's flag says only where it starts.
  for (const auto& [name, compiled] : inspect(program).hyperparameters) {
    // The shortest digits of an f32 are those that the user wrote.
    if (name != "loss_scale")
      options.hyperparameters[name] =
          std::stod(fmt::to_string(static_cast<float>(trainer.hyperparameter(name))));
  }

  Metadata settings = {{"global batch size", fmt::to_string(GlobalBatch(options, program).size())},
                       {"trainable parameters", fmt::to_string(trainableParameters(program))},
                       {"--ranks", fmt::to_string(program.ranks())}};
  for (const Option& option : options.table()) {
    const Binding::Values values = option.value.print();
    // `ingot-run` knows the flags of the compiler only as far as its program has recorded them.
    const bool isKnown = (option.commands & Command::run) != 0 ||
                         (option.recorded & Recorded::withModel) != 0 || options.has(option.name);
    if (isKnown && !values.empty() && option.value.use < PathUse::folder &&
        option.name != "--resume")
      settings.emplace(option.name, fmt::to_string(fmt::join(values, " ")));
  }
  // The other entries hold whole files.
  constexpr size_t kLongestSetting = 1000;
  for (const auto& [key, value] : metadata) {
    if ((key.starts_with(kModelNameKey) || key.starts_with(kLoraRankKey) || key == kWindowKey) &&
        value.size() <= kLongestSetting)
      settings[key] = value;
  }
  return settings;
}

} // namespace ingot
