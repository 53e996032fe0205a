#include "tools/cli/run.h"

#include "tools/cli/exit_status.h"
#include "tools/cli/model_metadata.h"
#include "tools/cli/note.h"
#include "tools/cli/progress.h"
#include "tools/cli/signals.h"

#include <fmt/core.h>
#include <ingot/inspect.h>

#include <algorithm>
#include <utility>

namespace ingot::cli {

namespace {

constexpr double kDefaultRateDecay = 0.1;

/// What of a program's metadata does not make it another model.
const std::vector<std::string> kIncidentalKeys = {
    "model",          "run.threads",        "run.accumulate",
    "run.loss-scale", "run.scale-interval", "tokenizer.json",
    "tokenizer.end",  "tokenizer.details",  kTokenizerFaultKey,
    kNeedsWeightsKey};

Schedule scheduleOf(const RunFlags& flags, const ProgramInfo& program) {
  const double rate = flags.rate.value_or(program.hyperparameters.at("rate"));
  if (flags.minRate > rate)
    throw InputError(fmt::format("--min-lr must not be above --lr, which is {}", rate));
  return cosineSchedule({.rate = rate,
                         .minRate = flags.minRate.value_or(rate * kDefaultRateDecay),
                         .warmup = flags.warmup.value_or(0),
                         .steps = flags.steps.value_or(kDefaultSteps)});
}

} // namespace

Run::Run(RunFlags flags) : flags_(std::move(flags)) {
  flags_.check();
  locally([&] {
    flags_.records.check();
    flags_.profile.check(flags_.records);
  });
  std::optional<CheckpointInfo> newest;
  if (!flags_.checkpoints.out.empty()) {
    catchStopSignals();
    newest = folder_.emplace(openFolder(flags_.checkpoints, flags_.timeout)).newest();
  }
  if (newest) {
    flags_.takeDefaults(*newest);
    origin_ = originOf(*newest);
    // The run may have been told to keep more than this folder was.
    folder_.reset();
    folder_ = openFolder(flags_.checkpoints, flags_.timeout);
  } else {
    locally([&] { origin_ = metadataOfWeights(flags_.checkpoints.weights); });
  }
}

void Run::open(const ModelInputs& inputs) {
  locally([&] {
    data_ = openData(flags_, inputs);
    if (inputs.text)
      tokens_ = describeTokens(*inputs.text, data_, origin_);
    if (flags_.evalEvery > 0 && !data_.validation)
      throw InputError("--eval-every needs validation data; give --val-data or --val-fraction");
    if (!isSpeaker())
      return;
    if (!flags_.records.log.empty())
      protectInputs();
    records_.emplace(flags_.records);
  });
}

void Run::protectInputs() const {
  const std::string& log = flags_.records.log;
  std::vector<std::filesystem::path> data = flags_.data.files;
  data.insert(data.end(), flags_.valData.begin(), flags_.valData.end());
  for (const std::filesystem::path& file : listDataFiles(data))
    refuseToOverwrite(log, file, "the data");
  const std::string& weights = flags_.checkpoints.weights;
  refuseToOverwrite(log, weights, "the weights");
  if (!weights.empty() && isPretrainedFolder(weights)) {
    for (const auto& entry : std::filesystem::directory_iterator(weights)) {
      if (entry.path().extension() == ".safetensors" || entry.path().extension() == ".json")
        refuseToOverwrite(log, entry, "the model");
    }
  }
}

Trainer Run::makeTrainer(const Program& program) {
  const ProgramInfo info = inspect(program);
  flags_.step.takeDefaults(program.metadata());
  flags_.step.microBatchesOn(info.dataRanks);
  Trainer trainer(program, {.seed = flags_.seed.value_or(0),
                            .threads = flags_.step.threads,
                            .schedule = scheduleOf(flags_, info),
                            .maxSkips = flags_.faults.maxSkips,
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
      folder_->resume(trainer, {.data = data_.training.get(), .changedKeys = kIncidentalKeys});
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
                          .evalEvery = flags_.evalEvery,
                          .evalBatches = flags_.evalBatches};
  if (folder_) {
    options.checkpoints = &*folder_;
    options.saveEvery = flags_.checkpoints.saveEvery.value_or(0);
    options.metadata = flags_.asDefaults();
    if (!std::ranges::includes(trainer.program().metadata(), tokens_))
      options.metadata.insert(tokens_.begin(), tokens_.end());
    options.shouldStop = isAskedToStop;
  }
  return options;
}

TrainResult Run::train(Trainer& trainer, const std::string& title, const Examiner& examiner) {
  TrainOptions options = optionsFor(trainer);
  if (trainer.stepsRun() >= options.steps)
    note("nothing is left to train; raise --steps to go on");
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
  int64_t examined = 0;
  const auto examine = [&](const StepResult& step) {
    if (std::exchange(examined, step.step) == step.step)
      return;
    progress.endLine();
    const auto capture = [&] {
      Replay replay = Replay::skipped(trainer, step, *data_.training, options.microBatches);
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
  options.onValidation = record;
  options.onValidationBatch = std::bind_front(&Progress::showEvaluating, &progress);
  options.onStep = [&](const StepReport& report) {
    record(report);
    profiling_.afterStep(trainer);
    if (report.skipped && flags_.faults.blame && examined == 0)
      examine(report);
  };

  profiling_.beforeSteps(trainer, options.steps - trainer.stepsRun());
  TrainResult result;
  try {
    result = ingot::train(trainer, *data_.training, options);
  } catch (const DivergenceError& error) {
    examine(error.lastStep);
    finish();
    throw;
  }
  finish();
  if (result.stopped)
    throw Stopped(fmt::format("stopped by a signal after step {}, which is saved in '{}'; run it "
                              "again with --resume",
                              trainer.stepsRun(), flags_.checkpoints.out));
  return result;
}

} // namespace ingot::cli
