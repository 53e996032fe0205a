// What a run writes about itself: `--log`, `--tensorboard` and `--report`.
//
// A run claims its logs by listing their first lines in the file ".logs" of its folder. A resumed
// run trims only a log that it has claimed, or that `checkUnclaimedLog` shows to be its own.
#pragma once

#include <ingot/log.h>
#include <ingot/options.h>
#include <ingot/report.h>
#include <ingot/tensorboard.h>

#include <filesystem>
#include <optional>
#include <string>

namespace ingot {

class RunLogs {
public:
  /// Opens the log, but changes nothing in it yet. Throws an InputError if the log, or
  /// TensorBoard's folder, is another run's.
  RunLogs(const RunOptions& options, bool hasCheckpoint);

  /// The log's lines, if the run's folder has checkpoints but no claims: release 0.1 wrote that
  /// folder, or a direct call of `train`.
  History unclaimed() const;
  /// For a run that resumes after `step`, or starts at 0.
  void start(int64_t step, const Metadata& settings);
  void write(const StepReport& report);
  void write(const Validation& validation);
  void writeReport(const Program& program, const std::optional<Profile>& profile);

private:
  template <class Event> void writeLogs(const Event& event);

  const RunOptions& options_;
  /// Empty without a run's folder, and without TensorBoard.
  std::filesystem::path claims_;
  std::filesystem::path events_;
  bool isLogClaimed_ = false;
  Metadata settings_;
  std::optional<Log> log_;
  std::optional<TensorBoardLog> tensorBoard_;
  /// For a report without a log to read. A log also has the steps before a resume.
  std::optional<History> history_;
};

/// Throws an InputError unless the resumed trainer reproduces what the log holds at its checkpoint:
/// the next step, or else the evaluation. `logs` is null on all ranks but 0. Returns whether the
/// trainer has run a step for this, and so must load its checkpoint again.
bool checkUnclaimedLog(const RunLogs* logs, Trainer& trainer, const RunData& data,
                       const RunOptions& options);

} // namespace ingot
