#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"
#include "runtime/base/warn.h"
#include "training/data/split_order.h"
#include "training/run/layout.h"
#include "training/run/optimization.h"
#include "training/run/origin.h"
#include "training/run/run_logs.h"
#include "training/run/summary.h"

#include <ingot/inspect.h>
#include <ingot/model_metadata.h>
#include <ingot/state_dict.h>

#include <algorithm>
#include <utility>

namespace ingot {

namespace {

constexpr int64_t kDefaultSteps = 1000;
/// The steps that are profiled for a report alone.
constexpr int64_t kStepsForReport = 10;

void refuseIf(bool isWrong, std::string_view message) {
  if (isWrong)
    refuse("{}", message);
}

/// Refuses options that contradict each other, or would have no effect.
void check(const RunOptions& o) {
  const bool holdsOut = o.data.valFraction > 0;
  refuseIf(holdsOut && o.data.isRandom(),
           "--val-fraction needs text or tensors: random data has no tail to hold out");
  refuseIf(holdsOut && !o.data.valFiles.empty(),
           "--val-fraction and --val-data both choose the validation data; give one of them");
  refuseIf(o.data.epochs && o.train.steps > 0,
           "--epochs and --steps both choose the length of the run; give one of them");
  refuseIf(o.train.evalBatches > 0 && o.train.evalEvery == 0,
           "--eval-batches shortens the evaluations on the way, so it needs --eval-every");
  refuseIf(o.learningRate && o.minLearningRate > o.learningRate, "--min-lr must not be above --lr");
  refuseIf(o.schedule == ScheduleKind::constant && o.minLearningRate,
           "--min-lr does not apply: --schedule constant does not decay");
  for (const auto& [flag, isGiven] : {std::pair{"--save-every", o.train.saveEvery > 0},
                                      {"--keep", o.has("--keep")},
                                      {"--resume", o.resume}}) {
    if (isGiven && o.out.empty())
      refuse("{} needs --out, the folder for the checkpoints", flag);
  }
  if (!o.weights.empty() && isSameFile(folderOf(o.weights), o.out) &&
      std::filesystem::exists(std::filesystem::path(o.weights) / "manifest.json"))
    refuse("--weights '{}' is a checkpoint of this very run; to roll back to it, give another "
           "--out, or move the later checkpoints out of '{}' and --resume without --weights",
           o.weights, o.out);
  refuseIf(o.tensorBoard == "" && (o.log.empty() || isStream(o.log)),
           "--tensorboard needs a folder, or a --log to write beside");
}

/// The path's last name alone, which stays when the folders above it move.
std::string nameOfWeights(const std::string& weights) {
  if (weights.empty())
    return "";
  const std::filesystem::path path = std::filesystem::absolute(weights).lexically_normal();
  return printable((path.has_filename() ? path : path.parent_path()).filename().string());
}

template <class Callback, class Event> void tell(const Callback& callback, const Event& event) {
  if (callback)
    callback(event);
}

} // namespace

std::vector<std::string> incidentalKeys(const Metadata& program) {
  std::vector<std::string> keys = {kModelNameKey, kTokenizerFaultKey, kNeedsWeightsKey,
                                   kLoraBaseKey,  kEvalModelKey,      kNoEvaluationKey};
  for (const auto& [key, value] : program) {
    if (key.starts_with("run.") || key.starts_with("tokenizer."))
      keys.push_back(key);
  }
  return keys;
}

Run::Run(RunOptions options)
    : options_(std::move(options)), firstWeights_(nameOfWeights(options_.weights)) {
  const double timeout = options_.folder.timeoutSeconds = options_.trainer.timeoutSeconds;
  together(
      [&] {
        // The other ranks may not even see rank 0's files.
        if (thisRank() == 0)
          options_.table().checkOutputs();
        check(options_);
      },
      timeout);
  if (!options_.folder.onDamage)
    options_.folder.onDamage = sendNote;
  std::optional<CheckpointInfo> newest;
  if (!options_.out.empty())
    newest = folder_.emplace(options_.out, options_.folder).newest();
  if (newest)
    inheritFrom(*newest);
  else
    together([&] { origin_ = metadataOfWeights(options_.weights, options_.base); }, timeout);
  if (options_.train.steps == 0)
    options_.train.steps = kDefaultSteps;
  measureGpus(options_);
}

Run::~Run() = default;

void Run::inheritFrom(const CheckpointInfo& newest) {
  if (!options_.resume)
    refuse("'{}' holds another run's checkpoint, of step {}; add --resume to go on with it, or "
           "choose another --out",
           options_.out, newest.step);
  if (const auto first = newest.metadata.find(kFirstWeightsKey); first != newest.metadata.end()) {
    if (!options_.weights.empty() && first->second != firstWeights_ &&
        !isSameFile(options_.weights, options_.out))
      refuse("the run in '{}' did not start from '{}', and would ignore those weights; leave them "
             "out to go on, or give another --out",
             options_.out, options_.weights);
    firstWeights_ = first->second;
  }
  if (options_.has("--seed") && options_.trainer.seed != newest.seed)
    refuse("'{}' was trained with --seed {}; give that one, or none", newest.path.c_str(),
           newest.seed);
  options_.trainer.seed = newest.seed;
  if (!options_.has("--accumulate") && newest.microBatches > 0)
    options_.set("--accumulate", std::to_string(newest.microBatches));
  origin_ = originOf(newest);
  const bool hasSteps = options_.has("--steps");
  options_.inherit(newest.metadata, Recorded::inCheckpoint);
  if (hasSteps) {
    options_.data.epochs.reset();
    options_.given.erase("--epochs");
  }
  resumedAt_ = {newest.step, newest.dataPosition};
  options_.inherit(origin_, Recorded::withModel);
  keepLayout(options_, origin_);
  folder_->setKeep(options_.folder.keep);
  isResumed_ = true;
}

void Run::open(const ModelInputs& inputs) {
  const std::optional<uint64_t> saved =
      isResumed_ ? folder_->newest().value().dataFingerprint : std::nullopt;
  together(
      [&] {
        data_ = openData(options_.dataHere(), inputs, options_.trainer.seed);
        if (saved && withLargestLast(options_.data) && !data_.training->matches(*saved)) {
          note("the checkpoint has another split, so the sources keep their order");
          data_ = openAsNamed(options_.dataHere(), inputs, options_.trainer.seed);
        }
        if (inputs.text && inputs.text->tokenizer)
          inputs.text->tokenizer->storeIn(tokens_);
        else if (inputs.text)
          tokens_ = checkIds(origin_, *data_.training, data_.validation.get());
        if (inputs.text && !inputs.text->tokenizerFault.empty())
          tokens_[kTokenizerFaultKey] = inputs.text->tokenizerFault;
        refuseIf(options_.train.evalEvery > 0 && !data_.validation,
                 "--eval-every needs validation data; give --val-data or --val-fraction");
        if (speaksForJob())
          logs_ = std::make_unique<RunLogs>(options_, isResumed_);
      },
      options_.trainer.timeoutSeconds);
}

Trainer Run::start(const Program& program) {
  refuseIf(program.steps().empty(), "the program has no training step, only outputs");
  if (program.ranks() != rankCount())
    refuse("the program was compiled for --ranks {0}, but runs on {1}; start it with `mpirun -n "
           "{0}`, or compile it for --ranks {1}",
           program.ranks(), rankCount());
  if (!data_.training) {
    ModelInputs inputs;
    together([&] { inputs = inputsOf(program, options_, origin_); },
             options_.trainer.timeoutSeconds);
    open(inputs);
  }
  options_.inherit(program.metadata(), Recorded::inProgram);
  options_.train.microBatches = options_.microBatchesOn(program.dataRanks());
  if (data_.batches) {
    const int64_t left = std::max<int64_t>(*data_.batches - resumedAt_.batches, 0);
    const int perStep = options_.train.microBatches;
    options_.train.steps = resumedAt_.steps + ((left + perStep - 1) / perStep);
    if (options_.train.steps > bindings::kMaxCount)
      refuse("--epochs {} is {} steps, more than a run can take", *options_.data.epochs,
             options_.train.steps);
  }
  TrainerOptions settings = options_.trainer;
  checkOptimizer(options_, program);
  if (!settings.schedule) {
    schedule_ = chooseSchedule(options_, program, !isResumed_ && !firstWeights_.empty());
    settings.schedule = scheduleOf(options_.schedule, *schedule_);
  }
  Trainer trainer(program, settings);

  const auto known = inspect(program).hyperparameters;
  // SGD keeps no momentum of 0.
  const auto isNoMomentum = [&](const auto& each) {
    return each.first == "momentum" && each.second == 0 && !known.contains(each.first);
  };
  std::erase_if(options_.hyperparameters, isNoMomentum);
  for (const auto& [name, value] : options_.hyperparameters) {
    std::string flag = "--" + name;
    std::ranges::replace(flag, '_', '-');
    if (!known.contains(name))
      refuse("{} does not apply: the program was compiled without '{}'; leave it out, or compile "
             "with it",
             flag, name);
  }
  const bool hasCheckpoint = resume(trainer);
  if (!hasCheckpoint && !options_.weights.empty())
    trainer.loadWeights(options_.weights, {.base = options_.base});
  for (const auto& [name, value] : options_.hyperparameters) {
    // The option is only where the loss scale starts, so a checkpoint's scale wins.
    if (!hasCheckpoint || name != "loss_scale")
      trainer.setHyperparameter(name, value);
  }
  return trainer;
}

bool Run::resume(Trainer& trainer) {
  if (!options_.resume)
    return false;
  const LoadOptions load = {data_.training.get(), incidentalKeys(trainer.program().metadata())};
  const std::optional<CheckpointInfo> resumed = folder_->resume(trainer, load);
  if (!resumed) {
    note("no checkpoint in '{}': starting afresh", options_.out);
    return false;
  }
  if (checkUnclaimedLog(logs_.get(), trainer, data_, options_))
    trainer.load(resumed->path, load);
  hasUpdated_ = resumed->steps.front().updates > 0;
  note("resuming from '{}', after step {}", resumed->path.c_str(), resumed->step);
  return true;
}

Replay Run::nextStep(const Trainer& trainer) const {
  Replay replay = Replay::next(trainer, *data_.training, options_.train.microBatches);
  replay.threads = options_.trainer.threads;
  return replay;
}

TrainResult Run::train(Trainer& trainer) {
  const TrainOptions& user = options_.train;
  TrainOptions loop = user;
  loop.validation = data_.validation.get();
  loop.validatesFirst = true;
  loop.validatesAverages |= options_.averaged;
  loop.checkpoints = folder_ ? &*folder_ : nullptr;
  loop.metadata.merge(options_.recorded(Recorded::inCheckpoint));
  loop.metadata[kFirstWeightsKey] = firstWeights_;
  if (!std::ranges::includes(trainer.program().metadata(), tokens_))
    loop.metadata.insert(tokens_.begin(), tokens_.end());
  if (trainer.stepsRun() >= loop.steps) {
    note("nothing is left to train; raise {} to go on", data_.batches ? "--epochs" : "--steps");
  } else {
    noteSummary(options_, trainer);
    if (schedule_)
      sendNote(describe(options_.schedule, *schedule_));
  }
  const Metadata settings = settingsOf(options_, trainer, schedule_);
  together([&] { logs_ ? logs_->start(trainer.stepsRun(), settings) : void(); },
           trainer.timeoutSeconds());

  // The first of several steps is not profiled, since it touches its memory for the first time.
  const int64_t profiledFrom = trainer.stepsRun() + (loop.steps > trainer.stepsRun() + 1 ? 1 : 0);
  const auto followProfile = [&] {
    const int64_t steps = trainer.stepsRun() - profiledFrom;
    if (steps == 0 && !(options_.trace.empty() && options_.report.empty())) {
      trainer.startProfile();
      isProfiling_ = true;
    } else if (steps == kStepsForReport && options_.trace.empty() &&
               std::exchange(isProfiling_, false)) {
      profile_ = trainer.stopProfile();
    }
  };
  std::optional<int64_t> blamed;
  int64_t saved = 0;
  loop.onStep = [&](const StepReport& report) {
    if (logs_)
      logs_->write(report);
    tell(user.onStep, report);
    hasUpdated_ |= !report.skipped;
    followProfile();
    if (report.skipped && options_.blame && !blamed) {
      blamed = report.step;
      handleFault(trainer, report);
    }
  };
  loop.onValidation = [&](const Validation& validation) {
    if (logs_)
      logs_->write(validation);
    tell(user.onValidation, validation);
  };
  loop.onSave = [&](const CheckpointInfo& checkpoint) {
    saved = checkpoint.step;
    tell(user.onSave, checkpoint);
  };

  followProfile();
  TrainResult result;
  try {
    result = ingot::train(trainer, *data_.training, loop);
  } catch (const DivergenceError& error) {
    if (blamed != error.lastStep.step)
      handleFault(trainer, error.lastStep);
    finish(trainer);
    throw;
  } catch (const std::exception&) {
    if (saved > 0)
      note("step {} is saved in '{}'; --resume goes on from there", saved, options_.out);
    throw;
  }
  finish(trainer);
  if (!hasUpdated_ && !result.stopped) {
    constexpr const char* kUntrained = "no weight has changed: every step only lowered the loss "
                                       "scale; run more steps, or give a lower --loss-scale";
    // Other runs deliver no weights, or try out the loss scale that their user chose.
    if (folder_ && !options_.has("--loss-scale"))
      throw Error(kUntrained);
    warn(kUntrained);
  }
  return result;
}

/// A failure in here only makes a note, since it must not hide the fault.
void Run::handleFault(const Trainer& trainer, const StepResult& step) const {
  const auto capture = [&] {
    Replay replay =
        step.skipped ? Replay::skipped(trainer, step, *data_.training, options_.train.microBatches)
                     : nextStep(trainer);
    replay.threads = options_.trainer.threads;
    return replay;
  };
  try {
    if (options_.explainFault) {
      sendNote(options_.explainFault(capture()));
      if (options_.replay.empty())
        return;
    }
  } catch (const Error& error) {
    note("cannot look inside the step here: {}", error.what());
  }
  const std::string fallback = options_.out.empty() ? "ingot-replay" : options_.out + "/replay";
  const std::string& folder = options_.replay.empty() ? fallback : options_.replay;
  try {
    capture().save(folder);
    note("saved the step; `ingot blame '{}'` traces it to its line", folder);
  } catch (const Error& error) {
    note("cannot save the step: {}", error.what());
  }
}

void Run::finish(Trainer& trainer) {
  if (std::exchange(isProfiling_, false))
    profile_ = trainer.stopProfile();
  if (logs_)
    logs_->writeReport(trainer.program(), profile_);
  if (logs_ && profile_ && !options_.trace.empty()) {
    writeTrace(*profile_, options_.trace);
    note("wrote '{}', which https://ui.perfetto.dev opens", options_.trace);
  }
  if (!folder_)
    return;
  const KeptCheckpoints kept = folder_->kept();
  if (!kept.lastSound.empty() && kept.lastDiverged > kept.lastSound)
    note("the last sound checkpoint is '{}'", kept.lastSound.c_str());
  if (!kept.best.empty() && (options_.train.evalEvery > 0 || kept.best != kept.lastSound))
    note("the best checkpoint is '{}', with a validation loss of {:.4f}", kept.best.c_str(),
         kept.bestScore.loss);
}

} // namespace ingot
