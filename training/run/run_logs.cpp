#include "training/run/run_logs.h"

#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "runtime/ranks/world.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <utility>

namespace ingot {

namespace {

namespace fs = std::filesystem;

constexpr const char* kClaimsName = ".logs";

/// The line of its first step, whose time makes it unlike any other log's. Empty if it has none.
std::string markOf(const fs::path& log) {
  std::string line;
  std::ifstream file(log);
  if (std::getline(file, line) && line.starts_with(R"({"step":0,"val_loss":)") &&
      !std::getline(file, line))
    return "";
  return line;
}

bool hasLine(const fs::path& path, const std::string& wanted) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line == wanted)
      return true;
  }
  return false;
}

bool holdsEvents(const fs::path& folder) {
  std::error_code missing;
  return std::ranges::any_of(fs::directory_iterator(folder, missing), [](const auto& entry) {
    return entry.path().filename().native().starts_with("events.out.tfevents.");
  });
}

} // namespace

RunLogs::RunLogs(const RunOptions& options, bool hasCheckpoint)
    : options_(options), claims_(options.out.empty() ? "" : fs::path(options.out) / kClaimsName) {
  const std::string& log = options.log;
  const bool hasClaims = fs::exists(claims_);
  if (options.tensorBoard)
    events_ = options.tensorBoard->empty() ? log + ".tensorboard" : *options.tensorBoard;
  if (holdsEvents(events_) && !(options.resume && (hasClaims || hasCheckpoint)))
    refuse("'{}' holds the events of another run, which TensorBoard would then hide; name another "
           "folder, or remove it",
           events_.c_str());
  const bool isFile = !log.empty() && !isStream(log);
  const std::string mark = isFile ? markOf(log) : "";
  // The log of a run that failed before its first step holds nothing to lose.
  if (isFile &&
      (mark.empty() || (options.resume && (hasClaims ? hasLine(claims_, mark) : hasCheckpoint))))
    log_.emplace(log, 0);
  else if (!log.empty())
    log_.emplace(log);
  isLogClaimed_ = !isFile || claims_.empty();
  if (!options.report.empty() && !isFile)
    history_.emplace();
}

History RunLogs::unclaimed() const {
  return isLogClaimed_ || fs::exists(claims_) ? History() : History::ofLog(options_.log);
}

void RunLogs::start(int64_t step, const Metadata& settings) {
  settings_ = settings;
  if (log_ && !isStream(options_.log)) {
    try {
      writeSettings(options_.log, settings);
    } catch (const Error& error) {
      warn(fmt::format("`ingot report` will lack this run's settings: {}", error.what()));
    }
  }
  if (log_ && step > 0 && !isStream(options_.log))
    log_.emplace(options_.log, step);
  if (!claims_.empty())
    File::openToWrite(claims_);
  if (!events_.empty())
    tensorBoard_.emplace(events_, step);
}

template <class Event> void RunLogs::writeLogs(const Event& event) {
  if (log_)
    log_->write(event);
  if (event.step > 0 && !std::exchange(isLogClaimed_, true)) {
    const std::string line = markOf(options_.log);
    if (!hasLine(claims_, line) && !(std::ofstream(claims_, std::ios::app) << line + '\n'
                                                                           << std::flush))
      throw Error(fmt::format("cannot write '{}'", claims_.c_str()));
  }
  if (tensorBoard_)
    tensorBoard_->write(event);
}

void RunLogs::write(const StepReport& report) {
  writeLogs(report);
  if (history_)
    history_->steps.push_back(report);
}

void RunLogs::write(const Validation& validation) {
  writeLogs(validation);
  if (history_)
    history_->validations.push_back(validation);
}

void RunLogs::writeReport(const Program& program, const std::optional<Profile>& profile) {
  if (options_.report.empty())
    return;
  History history = history_ ? *history_ : History::ofLog(options_.log);
  history.settings = settings_;
  ingot::writeReport({options_.title, history, program, profile}, options_.report);
  note("wrote '{}'", options_.report);
}

bool checkUnclaimedLog(const RunLogs* logs, Trainer& trainer, const RunData& data,
                       const RunOptions& options) {
  const World world = World::job(trainer.timeoutSeconds());
  History log;
  world.together([&] { log = logs ? logs->unclaimed() : History(); });
  const int64_t step = trainer.stepsRun();
  const auto next = std::ranges::find(log.steps, step + 1, &StepReport::step);
  const auto evaluation = std::ranges::find(log.validations, step, &Validation::step);
  // A program that is compiled anew may round otherwise than the one that wrote the log.
  const double tolerance = options.compile.precision == f32 ? 1e-4 : 5e-3;
  const auto agree = [](double own, double logged, double share) {
    return std::abs(own - logged) <= share * std::abs(own);
  };

  bool isOwn = log.steps.empty() || log.steps.back().step == step;
  const bool runsStep = world.any(next != log.steps.end());
  if (runsStep) {
    const StepResult own = train(trainer, *data.training,
                                 {.steps = step + 1, .microBatches = options.train.microBatches})
                               .lastStep;
    isOwn = !logs || (agree(own.loss, next->loss, tolerance) &&
                      (own.skipped || agree(own.gradNorm, next->gradNorm, 10 * tolerance)));
  } else if (data.validation && world.any(evaluation != log.validations.end())) {
    const Validation own = validate(trainer, *data.validation);
    if (logs && own.tokens == evaluation->tokens)
      isOwn &= agree(own.loss, evaluation->loss, tolerance);
  }
  if (world.any(!isOwn))
    refuse("'{}' is the log of another run, since it does not agree with the checkpoint of step "
           "{}; name another file",
           options.log, step);
  return runsStep;
}

} // namespace ingot
