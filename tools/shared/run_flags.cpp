#include "tools/shared/run_flags.h"

#include "tools/shared/settings.h"

#include <fmt/format.h>
#include <ingot/error.h>
#include <ingot/machine.h>
#include <ingot/token_file.h>

#include <algorithm>
#include <limits>

namespace ingot::cli {

namespace {

/// A step's micro-batches are all in memory at once.
constexpr int64_t kMaxMicroBatches = 1 << 16;

// The rate for fresh weights undoes what trained ones have learnt. Adapters start from zero.
constexpr double kFineTuningRate = 1e-4;
constexpr double kLoraRate = 5e-4;
constexpr int64_t kLongestWarmup = 100;

} // namespace

Flag dataFlag(DataOptions& data) {
  return {"--data", "FILE|random", "Text, JSON, .bin or folders of them; .safetensors; or random",
          [&data](const std::string& file) { data.files.emplace_back(file); }, Arity::list};
}

Flag tokenizerFlag(std::string& path) {
  return {"--tokenizer", "PATH", "A tokenizer.json or its folder (default: the model's, or bytes)",
          text(path)};
}

Flag tokenDtypeFlag(int& idBytes) {
  return {"--token-dtype", "TYPE",
          "Ids in a headerless .bin: uint8, uint16 (default), uint32, uint64",
          [&idBytes](const std::string& type) {
            // Ids are never negative, so NumPy's signed types are stored alike.
            const size_t choice = parseChoice(type.starts_with("int") ? "u" + type : type,
                                              {"uint8", "uint16", "uint32", "uint64"});
            idBytes = 1 << choice;
          }};
}

Flag threadsFlag(int& threads) {
  return {"--threads", "N", "Changes no bit of any result (default: one for each core)",
          whole(threads, 0, kMaxThreads)};
}

Flag seedFlag(std::optional<uint64_t>& seed) {
  return {"--seed", "N", "Decides the initial weights and all else that is random (default: 0)",
          whole(seed, 0, std::numeric_limits<uint64_t>::max())};
}

Flag timeoutFlag(double& seconds) {
  constexpr double kShortest = 0.001;
  return {"--timeout", "SECONDS",
          fmt::format("How long a rank waits for another (default: {})", kDefaultTimeoutSeconds),
          real(seconds, kShortest)};
}

FlagGroup StepFlags::group() {
  return {"Step",
          {
              threadsFlag(threads),
              {"--accumulate", "M", "Micro-batches in a step (default: one for each data rank)",
               whole(microBatches, 1, kMaxMicroBatches)},
              {"--loss-scale", "N", "Scales the loss in any precision, from this (default: 65536)",
               real(lossScale, 1)},
              {"--scale-interval", "N", "Clean steps before the loss scale grows (default: 2000)",
               whole(scaleInterval, 1)},
          }};
}

int StepFlags::microBatchesOn(int dataRanks) const {
  const int count = microBatches.value_or(dataRanks);
  if (count % dataRanks != 0)
    throw InputError(fmt::format("{} micro-batches cannot be shared equally by {} data ranks; make "
                                 "--accumulate a multiple of {}",
                                 count, dataRanks, dataRanks));
  return count;
}

Metadata StepFlags::asDefaults() const {
  Metadata metadata;
  record(metadata, "--threads", threads > 0 ? std::optional(threads) : std::nullopt);
  record(metadata, "--accumulate", microBatches);
  record(metadata, "--loss-scale", lossScale);
  record(metadata, "--scale-interval", scaleInterval);
  return metadata;
}

void StepFlags::takeDefaults(const Metadata& metadata) {
  applySettings(group(), metadata, asDefaults());
}

std::vector<FlagGroup> RunFlags::groups() {
  const FlagGroup dataFlags = {
      "Data",
      {
          dataFlag(data),
          tokenDtypeFlag(data.idBytes),
          {"--val-fraction", "F", "The tail to hold out, or 0 (default: 0.1, less of large data)",
           real(data.valFraction, 0, 1)},
          {"--val-data", "FILE", "Data to validate on instead of the tail; give it again for more",
           [this](const std::string& file) { data.valFiles.emplace_back(file); }, Arity::several},
          {"--eval-every", "N", "Validates every N steps as well as at the end",
           whole(evalEvery, 0)},
          {"--eval-batches", "N", "Micro-batches in each of those (default: all)",
           whole(evalBatches, 0)},
      }};
  const FlagGroup runFlags = {
      "Run",
      {
          {"--steps", "N", fmt::format("Default: {}", kDefaultSteps), whole(steps, 1)},
          seedFlag(seed),
          timeoutFlag(timeout),
      }};
  const FlagGroup optimizerFlags = {
      "AdamW",
      {
          {"--lr", "X",
           fmt::format("The peak learning rate (default: {}; from weights {}, with LoRA {})",
                       kDefaultRate, kFineTuningRate, kLoraRate),
           real(rate, 0)},
          {"--min-lr", "X", "Where the cosine decay ends (default: a tenth of --lr)",
           real(minRate, 0)},
          {"--warmup", "N",
           fmt::format("Steps of linear warm-up (default: 0; from weights a tenth, at most {})",
                       kLongestWarmup),
           whole(warmup, 0)},
          {"--beta1", "X", fmt::format("Default: {}", kDefaultBeta1), real(beta1, 0, 1)},
          {"--beta2", "X", fmt::format("Default: {}", kDefaultBeta2), real(beta2, 0, 1)},
          {"--weight-decay", "X",
           fmt::format("On matrices only (default: {})", kDefaultWeightDecay),
           real(weightDecay, 0)},
          {"--clip", "X",
           fmt::format("The largest gradient norm, or 0 (default: {})", kDefaultClip),
           real(clip, 0)},
      }};
  return {dataFlags,    runFlags,       records.group(), checkpoints.group(),
          step.group(), optimizerFlags, faults.group(),  profile.group()};
}

void RunFlags::check() const {
  const auto refuseIf = [](bool wrong, const char* message) {
    if (wrong)
      throw InputError(message);
  };
  const bool holdsOut = data.valFraction.value_or(0) > 0;
  refuseIf(holdsOut && data.isRandom(),
           "--val-fraction needs text or tensors: random data has no tail to hold out");
  refuseIf(holdsOut && !data.valFiles.empty(),
           "--val-fraction and --val-data both choose the validation data; give one of them");
  refuseIf(evalBatches > 0 && evalEvery.value_or(0) == 0,
           "--eval-batches shortens the evaluations on the way, so it needs --eval-every");
  refuseIf(rate && minRate > rate, "--min-lr must not be above --lr");
  checkpoints.check();
}

Metadata RunFlags::asDefaults() const {
  Metadata metadata;
  record(metadata, "--steps", steps);
  record(metadata, "--lr", rate);
  record(metadata, "--min-lr", minRate);
  record(metadata, "--warmup", warmup);
  record(metadata, "--loss-scale", step.lossScale);
  record(metadata, "--scale-interval", step.scaleInterval);
  record(metadata, "--save-every", checkpoints.saveEvery);
  record(metadata, "--keep", checkpoints.keep);
  record(metadata, "--val-fraction", data.valFraction);
  record(metadata, "--eval-every", evalEvery);
  record(metadata, "--eval-batches", evalBatches);
  record(metadata, "--max-skips", faults.maxSkips);
  return metadata;
}

void RunFlags::takeFineTuningDefaults(bool hasAdapters) {
  rate = rate.value_or(hasAdapters ? kLoraRate : kFineTuningRate);
  warmup = warmup.value_or(std::min(steps.value_or(kDefaultSteps) / 10, kLongestWarmup));
}

void RunFlags::takeDefaults(const CheckpointInfo& checkpoint) {
  if (seed.value_or(checkpoint.seed) != checkpoint.seed)
    throw InputError(fmt::format("'{}' was trained with --seed {}; give that one, or none",
                                 checkpoint.path.string(), checkpoint.seed));
  seed = checkpoint.seed;
  if (!step.microBatches && checkpoint.microBatches > 0)
    step.microBatches = checkpoint.microBatches;
  const Metadata given = asDefaults();
  for (const FlagGroup& group : groups())
    applySettings(group, checkpoint.metadata, given);
}

} // namespace ingot::cli
