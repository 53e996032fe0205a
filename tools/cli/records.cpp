#include "tools/cli/records.h"

#include "tools/cli/note.h"
#include "tools/cli/output_file.h"

#include <utility>

namespace ingot::cli {

namespace fs = std::filesystem;

FlagGroup RecordFlags::group() {
  const auto setTensorBoard = [this](const std::string& folder) {
    // A configuration file may hold it as a switch.
    if (folder != "false")
      tensorBoard = folder == "true" ? "" : folder;
  };
  return {"Records",
          {
              {"--log", "FILE", "Writes a line of JSON for each step and evaluation", text(log)},
              {"--tensorboard", "[DIR]", "Writes the same as event files (default: beside the log)",
               setTensorBoard, Arity::optional},
              {"--report", "FILE.html", "Writes a page of curves, memory, precision and profile",
               text(report)},
          }};
}

void RecordFlags::check() const {
  if (tensorBoard == "" && log.empty())
    throw InputError("--tensorboard needs a folder, or a --log to write beside");
  if (report.empty() || !isSpeaker())
    return;
  checkReportFile("--report", report);
  if (isSameFile(report, log))
    throw InputError(fmt::format("--report '{}' would overwrite the log", report));
}

void checkReportFile(std::string_view flag, const fs::path& file) {
  if (!isWritable(file))
    throw InputError(fmt::format("{} '{}' cannot be written", flag, file.string()));
  if (holdsOtherThan(file, "<!DOCTYPE html>"))
    throw InputError(
        fmt::format("{} '{}' would overwrite a file that is no report", flag, file.string()));
}

Records::Records(RecordFlags flags) : flags_(std::move(flags)) {
  if (!flags_.log.empty())
    log_.emplace(flags_.log);
  if (!flags_.report.empty() && !fs::is_regular_file(flags_.log))
    history_.emplace();
}

void Records::start(int64_t step) {
  if (log_ && step > 0)
    log_.emplace(flags_.log, step);
  if (flags_.tensorBoard)
    tensorBoard_.emplace(flags_.tensorBoard->empty() ? fs::absolute(flags_.log).parent_path()
                                                     : fs::path(*flags_.tensorBoard),
                         step);
}

void Records::write(const StepReport& report) {
  if (log_)
    log_->write(report);
  if (tensorBoard_)
    tensorBoard_->write(report);
  if (history_)
    history_->steps.push_back(report);
}

void Records::write(const Validation& validation) {
  if (log_)
    log_->write(validation);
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
