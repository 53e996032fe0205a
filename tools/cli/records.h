// What a run writes about itself: `--log`, `--tensorboard` and `--report`.
#pragma once

#include "tools/cli/flag.h"

#include <ingot/log.h>
#include <ingot/report.h>
#include <ingot/tensorboard.h>

#include <filesystem>
#include <optional>
#include <string>

namespace ingot::cli {

struct RecordFlags {
  std::string log;
  /// Empty for the log's folder.
  std::optional<std::string> tensorBoard;
  std::string report;

  FlagGroup group();
  /// Throws an InputError for a file that cannot be written, or that must not be.
  void check() const;
};

/// Throws an InputError unless `file`, which `flag` names, can be written and is new or a report.
void checkReportFile(std::string_view flag, const std::filesystem::path& file);

/// Only rank 0 has any.
class Records {
public:
  /// Opens the log, but changes nothing in it yet.
  explicit Records(RecordFlags flags);

  /// For a run that resumes after `step`, or starts at 0.
  void start(int64_t step);
  void write(const StepReport& report);
  void write(const Validation& validation);
  /// Writes the report.
  void finish(const std::string& title, const Program& program,
              const std::optional<Profile>& profile);

private:
  RecordFlags flags_;
  std::optional<Log> log_;
  std::optional<TensorBoardLog> tensorBoard_;
  /// For a report without a log to read. A log also has the steps before a resume.
  std::optional<History> history_;
};

} // namespace ingot::cli
