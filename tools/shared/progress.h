#pragma once

#include <ingot/train.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace ingot::cli {

/// Shows a run's progress on stderr: a bar on a terminal, and a plain line now and then elsewhere.
class Progress {
public:
  /// A run that resumes has `done` some of its `steps` already. `unit` is "tokens" or "samples".
  explicit Progress(int64_t steps, int64_t done = 0, std::string_view unit = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Ends the bar's line, so that results and errors start on a line of their own.
  ~Progress();

  void show(const StepReport& report);
  void show(const Validation& validation);
  void showEvaluating(int64_t done, int64_t total);
  /// Prints on stderr, below any bar. Rank 0 prints for all.
  static void printLine(const std::string& line);

private:
  using Clock = std::chrono::steady_clock;

  bool isDue() const;
  void update(int64_t done, int64_t total, std::string_view status);

  int64_t steps_;
  int64_t doneBefore_;
  std::string_view unit_;
  bool onTerminal_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
  int64_t tokens_ = 0;
  int64_t skipped_ = 0;
  double stepSeconds_ = 0;
};

} // namespace ingot::cli
