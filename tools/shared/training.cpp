#include "tools/shared/training.h"

#include "runtime/base/refuse.h"
#include "tools/shared/exit_status.h"
#include "tools/shared/progress.h"
#include "tools/shared/results.h"

#include <atomic>
#include <cmath>
#include <csignal>

namespace ingot::cli {

namespace {

/// Any thread may take the signal.
std::atomic<bool> askedToStop = false;

void catchStopSignals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}) {
    struct sigaction action = {};
    // Under nohup the run is meant to go on.
    if (signal == SIGHUP && sigaction(signal, nullptr, &action) == 0 &&
        action.sa_handler == SIG_IGN)
      continue;
    action.sa_handler = [](int /*signal*/) { askedToStop = true; };
    // Launchers and schedulers repeat the other signals, which must not cut a save short.
    action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
    sigaction(signal, &action, nullptr);
  }
}

TrainResult trainWithProgress(Run& run, Trainer& trainer) {
  TrainOptions& options = run.options().train;
  Progress progress(options.steps, trainer.stepsRun(), unitOf(trainer.program()));
  options.onStep = [&](const StepReport& report) { progress.show(report); };
  options.onValidation = [&](const Validation& validation) { progress.show(validation); };
  options.onValidationBatch = std::bind_front(&Progress::showEvaluating, &progress);
  return run.train(trainer);
}

} // namespace

RunOptions prepareRun(const Flags& flags) {
  RunOptions options = flags.options;
  if (options.given.contains("--profile-rows") && options.trace.empty())
    refuse("--profile-rows shortens the tables of a profile, so it needs --profile");
  // A reader of the progress or of the log may go away.
  std::signal(SIGPIPE, SIG_IGN);
  if (!options.out.empty()) {
    catchStopSignals();
    options.train.shouldStop = [] { return askedToStop.load(); };
  }
  return options;
}

void trainAndPrint(Run& run, Trainer& trainer, const Flags& flags,
                   const std::function<std::string()>& sample) {
  const auto [last, validation, stopped] = trainWithProgress(run, trainer);
  if (stopped)
    throw Stopped(fmt::format("stopped by a signal after step {}, which is saved in '{}'; run it "
                              "again with --resume",
                              trainer.stepsRun(), flags.options.out));
  if (!flags.options.trace.empty() && run.profile() && speaksForJob())
    fmt::print(flags.json ? stderr : stdout, "{}\n",
               printable(toString(*run.profile(), flags.rows)));

  // A run that resumed at its end has no last step.
  JsonOutput json = {{"steps", trainer.stepsRun()},
                     {"loss", shortest(last.step > 0 ? last.loss : NAN)},
                     {"allocated_bytes", trainer.allocatedBytes()}};
  std::string text;
  if (validation) {
    json.update({{"val_loss", validation->loss}, {"val_tokens", validation->tokens}});
    if (validation->accuracy)
      json["val_accuracy"] = *validation->accuracy;
    text = fmt::format("validation loss {:.4f} on {} {}\n", validation->loss, validation->tokens,
                       unitOf(trainer.program()));
  } else if (last.step > 0) {
    text = fmt::format("training loss {:.4f} at step {}\n", last.loss, last.step);
  }
  if (flags.options.sample.tokens > 0) {
    const std::string sampled = printable(sample());
    json["sample"] = sampled;
    text += fmt::format("\n{}\n", sampled);
  }
  printResults(flags, json, text);
}

} // namespace ingot::cli
