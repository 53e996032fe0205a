// What a run writes about itself: `--log`, `--tensorboard` and `--report`.
#pragma once

#include "tools/shared/flag.h"

#include <ingot/log.h>
#include <ingot/report.h>
#include <ingot/tensorboard.h>

#include <filesystem>
#include <optional>
#include <string>

namespace ingot::cli {

struct RecordFlags {
  std::string log;
  bool hasTensorBoard = false;
  /// Empty for a folder that is named after the log.
  std::string tensorBoard;
  std::string report;

  FlagGroup group();
  /// Throws an InputError for a flag that would have no effect.
  void check() const;
};

/// Only rank 0 has any.
class Records {
public:
  /// Opens the log, but changes nothing in it yet. Throws an InputError if it, or TensorBoard's
  /// folder, is another run's. `out` is this run's folder, if it has one.
  Records(RecordFlags flags, const std::filesystem::path& out, bool resumes, bool hasCheckpoint);

  /// For a run that resumes after `step`, or starts at 0.
  void start(int64_t step);
  void write(const StepReport& report);
  void write(const Validation& validation);
  /// Writes the report.
  void finish(const std::string& title, const Program& program,
              const std::optional<Profile>& profile);

private:
  /// Notes in the run's folder that the log is its own.
  void claimLog();

  RecordFlags flags_;
  /// The list of a run's logs, each by its first line. Empty without a folder.
  std::filesystem::path claims_;
  bool isLogClaimed_ = false;
  std::optional<Log> log_;
  std::optional<TensorBoardLog> tensorBoard_;
  /// For a report without a log to read. A log also has the steps before a resume.
  std::optional<History> history_;
};

} // namespace ingot::cli
