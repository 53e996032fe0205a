#include "tools/shared/records.h"

#include "tools/shared/note.h"
#include "tools/shared/outputs.h"

#include <algorithm>
#include <fstream>
#include <utility>

namespace ingot::cli {

namespace {

namespace fs = std::filesystem;

constexpr const char* kClaimsName = ".logs";

/// A step's time makes a log's first line unlike any other's.
std::string firstLineOf(const fs::path& log) {
  std::string line;
  std::ifstream file(log);
  std::getline(file, line);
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

FlagGroup RecordFlags::group() {
  const auto setTensorBoard = [this](const std::string& folder) {
    // A configuration file may hold it as a switch.
    hasTensorBoard = folder != "false";
    tensorBoard = folder == "true" || folder == "false" ? "" : folder;
  };
  return {"Records",
          {
              outputFlag({"--log", "FILE", "Writes a line of JSON for each step and evaluation",
                          text(log)},
                         log, kLogOutput),
              {"--tensorboard",
               "[DIR]",
               "Writes the same as event files (default: LOG.tensorboard)",
               setTensorBoard,
               Arity::optional,
               {.path = &tensorBoard, .isFolder = true}},
              outputFlag({"--report", "FILE.html",
                          "Writes a page of curves, memory, precision and profile", text(report)},
                         report, kReportOutput),
          }};
}

void RecordFlags::check() const {
  if (hasTensorBoard && tensorBoard.empty() && (log.empty() || isStream(log)))
    throw InputError("--tensorboard needs a folder, or a --log to write beside");
}

Records::Records(RecordFlags flags, const fs::path& out, bool resumes, bool hasCheckpoint)
    : flags_(std::move(flags)), claims_(out.empty() ? out : out / kClaimsName) {
  const bool hasClaims = fs::exists(claims_);
  if (flags_.hasTensorBoard && flags_.tensorBoard.empty())
    flags_.tensorBoard = flags_.log + ".tensorboard";
  if (holdsEvents(flags_.tensorBoard) && !(resumes && (hasClaims || hasCheckpoint)))
    throw InputError(fmt::format("'{}' holds the events of another run, which TensorBoard would "
                                 "then hide; name another folder, or remove it",
                                 flags_.tensorBoard));
  const bool isFile = !flags_.log.empty() && !isStream(flags_.log);
  // A folder that `train` wrote without the tools has checkpoints and no claims.
  const bool isOwn =
      isFile && resumes && (hasClaims ? hasLine(claims_, firstLineOf(flags_.log)) : hasCheckpoint);
  if (isOwn)
    log_.emplace(flags_.log, 0);
  else if (!flags_.log.empty())
    log_.emplace(flags_.log);
  isLogClaimed_ = !isFile || out.empty();
  if (!flags_.report.empty() && !isFile)
    history_.emplace();
}

void Records::start(int64_t step) {
  if (log_ && step > 0 && !isStream(flags_.log))
    log_.emplace(flags_.log, step);
  if (!claims_.empty())
    File::openToWrite(claims_);
  if (flags_.hasTensorBoard)
    tensorBoard_.emplace(flags_.tensorBoard, step);
}

void Records::claimLog() {
  if (std::exchange(isLogClaimed_, true))
    return;
  const std::string line = firstLineOf(flags_.log);
  if (!hasLine(claims_, line) && !(std::ofstream(claims_, std::ios::app) << line << '\n'
                                                                         << std::flush))
    throw Error(fmt::format("cannot write '{}'", claims_.string()));
}

void Records::write(const StepReport& report) {
  if (log_)
    log_->write(report);
  claimLog();
  if (tensorBoard_)
    tensorBoard_->write(report);
  if (history_)
    history_->steps.push_back(report);
}

void Records::write(const Validation& validation) {
  if (log_)
    log_->write(validation);
  claimLog();
  if (tensorBoard_)
    tensorBoard_->write(validation);
  if (history_)
    history_->validations.push_back(validation);
}

void Records::finish(const std::string& title, const Program& program,
                     const std::optional<Profile>& profile) {
  if (flags_.report.empty())
    return;
  writeReport(
      {title, history_ ? std::move(*history_) : History::ofLog(flags_.log), program, profile},
      flags_.report);
  note("wrote '{}'", flags_.report);
}

} // namespace ingot::cli
