#include "tools/shared/run.h"

#include "runtime/base/unicode.h"
#include "tools/shared/exit_status.h"
#include "tools/shared/note.h"
#include "tools/shared/outputs.h"
#include "tools/shared/progress.h"
#include "tools/shared/settings.h"
#include "tools/shared/signals.h"

#include <fmt/core.h>
#include <ingot/inspect.h>
#include <ingot/model_metadata.h>

#include <algorithm>
#include <csignal>
#include <utility>

namespace ingot::cli {

namespace {

constexpr double kDefaultRateDecay = 0.1;

/// In a checkpoint: where the run's first weights came from. Empty for fresh ones.
constexpr const char* kStartKey = "started_from";

/// What of a program's metadata does not make it another model.
std::vector<std::string> incidentalKeys(const Metadata& program) {
  std::vector<std::string> keys = {
      "model",         "tokenizer.json", "tokenizer.end", "tokenizer.details", kTokenizerFaultKey,
      kNeedsWeightsKey};
  for (const auto& [key, value] : program) {
    if (key.starts_with(kSettingsPrefix))
      keys.push_back(key);
  }
  return keys;
}

/// The last name alone, which stays when the folders above it move.
std::string startOf(const std::string& weights) {
  if (weights.empty())
    return "";
  const std::filesystem::path path = std::filesystem::absolute(weights).lexically_normal();
  return printable((path.has_filename() ? path : path.parent_path()).filename().string());
}

CosineOptions scheduleOf(const RunFlags& flags, const ProgramInfo& program) {
  const double rate = flags.rate.value_or(program.hyperparameters.at("rate"));
  if (flags.minRate > rate)
    throw InputError(fmt::format("--min-lr must not be above --lr, which is {}", rate));
  return {.rate = rate,
          .minRate = flags.minRate.value_or(rate * kDefaultRateDecay),
          .warmup = flags.warmup.value_or(0),
          .steps = flags.steps.value_or(kDefaultSteps)};
}

} // namespace

Run::Run(RunFlags flags) : flags_(std::move(flags)), start_(startOf(flags_.checkpoints.weights)) {
  flags_.check();
  locally([&] { flags_.records.check(); });
  flags_.profile.check();
  // A reader of the progress or of the log may go away.
  std::signal(SIGPIPE, SIG_IGN);
  std::optional<CheckpointInfo> newest;
  if (!flags_.checkpoints.out.empty()) {
    catchStopSignals();
    newest = folder_.emplace(openFolder(flags_.checkpoints, flags_.timeout)).newest();
  }
  if (newest)
    takeOver(*newest);
  else
    locally([&] { origin_ = metadataOfWeights(flags_.checkpoints.weights); });
}

void Run::open(const ModelInputs& inputs) {
  locally([&] {
    data_ = openData(flags_.data, inputs, flags_.seed.value_or(0));
    if (inputs.text)
      tokens_ = describeTokens(*inputs.text, data_, origin_);
    if (flags_.evalEvery > 0 && !data_.validation)
      throw InputError("--eval-every needs validation data; give --val-data or --val-fraction");
    if (isSpeaker())
      records_.emplace(flags_.records, flags_.checkpoints.out, flags_.checkpoints.resume,
                       isResumed_);
  });
}

void Run::takeOver(const CheckpointInfo& newest) {
  const std::string& weights = flags_.checkpoints.weights;
  if (const auto stored = newest.metadata.find(kStartKey); stored != newest.metadata.end()) {
    if (!weights.empty() && stored->second != start_ &&
        !isSameFile(weights, flags_.checkpoints.out))
      throw InputError(fmt::format("the run in '{}' did not start from '{}', and would pass over "
                                   "those weights; leave them out to go on, or give another --out",
                                   flags_.checkpoints.out, weights));
    start_ = stored->second;
  }
  flags_.takeDefaults(newest);
  origin_ = originOf(newest);
  isResumed_ = true;
  // The run may have been told to keep more than this folder was.
  folder_.reset();
  folder_ = openFolder(flags_.checkpoints, flags_.timeout);
}

Trainer Run::makeTrainer(const Program& program) {
  const ProgramInfo info = inspect(program);
  flags_.step.takeDefaults(program.metadata());
  flags_.step.microBatchesOn(info.dataRanks);
  // A program of the user's own has the rate that its author chose.
  if (!isResumed_ && !start_.empty() && modelIn(program.metadata()))
    flags_.takeFineTuningDefaults(program.metadata().contains(kLoraRankKey));
  schedule_ = scheduleOf(flags_, info);
  Trainer trainer(program, {.seed = flags_.seed.value_or(0),
                            .threads = flags_.step.threads,
                            .schedule = cosineSchedule(schedule_),
                            .maxSkips = flags_.faults.maxSkips.value_or(TrainerOptions().maxSkips),
                            .timeoutSeconds = flags_.timeout});

  const auto set = [&](std::string_view flag, std::string_view name, const auto& value) {
    if (!value)
      return;
    if (!info.hyperparameters.contains(name))
      throw InputError(fmt::format("{} does not apply: the program was compiled without '{}'; "
                                   "leave it out, or compile with it",
                                   flag, name));
    trainer.setHyperparameter(name, static_cast<double>(*value));
  };
  // This is only where the scale starts, so a checkpoint's overrides it. The others override a
  // checkpoint's.
  set("--loss-scale", "loss_scale", flags_.step.lossScale);
  if (!resume(trainer) && !flags_.checkpoints.weights.empty())
    trainer.loadWeights(flags_.checkpoints.weights);
  set("--beta1", "beta1", flags_.beta1);
  set("--beta2", "beta2", flags_.beta2);
  set("--weight-decay", "weight_decay", flags_.weightDecay);
  set("--clip", "clip", flags_.clip);
  set("--scale-interval", "scale_interval", flags_.step.scaleInterval);
  return trainer;
}

bool Run::resume(Trainer& trainer) {
  if (!folder_ || !flags_.checkpoints.resume)
    return false;
  const std::optional<CheckpointInfo> resumed =
      folder_->resume(trainer, {.data = data_.training.get(),
                                .changedKeys = incidentalKeys(trainer.program().metadata())});
  if (!resumed) {
    note("no checkpoint in '{}': starting afresh", folder_->path().string());
    return false;
  }
  note("resuming from '{}', after step {}", resumed->path.string(), resumed->step);
  return true;
}

int Run::microBatchesOf(const Trainer& trainer) const {
  return flags_.step.microBatchesOn(trainer.program().dataRanks());
}

Replay Run::nextStep(const Trainer& trainer) const {
  return Replay::next(trainer, *data_.training, microBatchesOf(trainer));
}

TrainOptions Run::optionsFor(const Trainer& trainer) {
  TrainOptions options = {.steps = flags_.steps.value_or(kDefaultSteps),
                          .microBatches = microBatchesOf(trainer),
                          .validation = data_.validation.get(),
                          .evalEvery = flags_.evalEvery.value_or(0),
                          .evalBatches = flags_.evalBatches.value_or(0)};
  if (folder_) {
    options.checkpoints = &*folder_;
    options.saveEvery = flags_.checkpoints.saveEvery.value_or(0);
    options.metadata = flags_.asDefaults();
    options.metadata[kStartKey] = start_;
    if (!std::ranges::includes(trainer.program().metadata(), tokens_))
      options.metadata.insert(tokens_.begin(), tokens_.end());
    options.shouldStop = isAskedToStop;
  }
  return options;
}

void Run::nameKept() const {
  if (!folder_)
    return;
  const KeptCheckpoints kept = folder_->kept();
  if (!kept.lastSound.empty() && kept.lastDiverged > kept.lastSound)
    note("the last sound checkpoint is '{}'", kept.lastSound.string());
  if (!kept.best.empty() && (flags_.evalEvery > 0 || kept.best != kept.lastSound))
    note("the best checkpoint is '{}', with a validation loss of {:.4f}", kept.best.string(),
         kept.bestScore.loss);
}

TrainResult Run::train(Trainer& trainer, const std::string& title, const Examiner& examiner) {
  TrainOptions options = optionsFor(trainer);
  if (trainer.stepsRun() >= options.steps)
    note("nothing is left to train; raise --steps to go on");
  else
    note("learning rate {:.3g} after {} steps of warm-up, falling to {:.3g} by step {}",
         schedule_.rate, schedule_.warmup, schedule_.minRate, schedule_.steps);
  locally([&] {
    if (records_)
      records_->start(trainer.stepsRun());
  });
  Progress progress(options.steps, trainer.stepsRun(), unitOf(trainer.program()));
  const auto record = [&](const auto& event) {
    if (records_)
      records_->write(event);
    progress.show(event);
  };
  std::optional<int64_t> examined;
  const auto examine = [&](const StepResult& step) {
    if (std::exchange(examined, step.step) == step.step)
      return;
    progress.endLine();
    const auto capture = [&] {
      Replay replay = step.skipped
                          ? Replay::skipped(trainer, step, *data_.training, options.microBatches)
                          : nextStep(trainer);
      replay.threads = flags_.step.threads;
      return replay;
    };
    handleFault(capture, examiner, flags_.faults, flags_.checkpoints.out);
  };
  const auto finish = [&] {
    progress.endLine();
    const std::optional<Profile>& profile = profiling_.finish(trainer);
    if (records_)
      records_->finish(title, trainer.program(), profile);
  };
  bool hasUpdated = trainer.stepsRun() > 0;
  int64_t saved = 0;
  options.onSave = [&](const CheckpointInfo& checkpoint) { saved = checkpoint.step; };
  options.onValidation = record;
  options.onValidationBatch = std::bind_front(&Progress::showEvaluating, &progress);
  options.onStep = [&](const StepReport& report) {
    record(report);
    hasUpdated |= !report.skipped;
    profiling_.afterStep(trainer);
    if (report.skipped && flags_.faults.blame && !examined)
      examine(report);
  };

  profiling_.beforeSteps(trainer, options.steps - trainer.stepsRun());
  TrainResult result;
  try {
    result = ingot::train(trainer, *data_.training, options);
  } catch (const DivergenceError& error) {
    examine(error.lastStep);
    finish();
    nameKept();
    throw;
  } catch (const std::exception&) {
    progress.endLine();
    if (saved > 0)
      note("step {} is saved in '{}'; --resume goes on from there", saved, flags_.checkpoints.out);
    throw;
  }
  finish();
  nameKept();
  if (!hasUpdated)
    note("no weight has changed: every step only lowered the loss scale; run more steps, or lower "
         "--loss-scale");
  if (result.stopped)
    throw Stopped(fmt::format("stopped by a signal after step {}, which is saved in '{}'; run it "
                              "again with --resume",
                              trainer.stepsRun(), flags_.checkpoints.out));
  return result;
}

} // namespace ingot::cli
