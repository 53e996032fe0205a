#pragma once

#include <ingot/train.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace ingot {

class File;

/// A training log in JSON Lines. Each line reaches the file at once, floats have the digits to
/// round-trip, and one that is not finite is `null`.
class Log {
public:
  /// Starts a log. Throws an InputError if the file cannot be written, holds anything, or is in use
  /// by another run. A pipe, a terminal and standard output are added to.
  explicit Log(const std::filesystem::path& file);
  /// Goes on with the log of a run that resumes after `step`: its lines up to that step stay, and
  /// the first new line replaces the rest. A file that is no log is refused.
  Log(const std::filesystem::path& file, int64_t step);
  Log(Log&& other) noexcept;
  Log& operator=(Log&& other) noexcept;
  ~Log();

  /// `step`, `loss`, `grad_norm`, `lr`, `loss_scale`, `skipped`, `tokens` and `step_ms`.
  void write(const StepReport& report);
  /// `step`, `val_loss`, `val_tokens` and, for a language model, `val_accuracy`.
  void write(const Validation& validation);

private:
  void append(std::string_view line);

  std::unique_ptr<File> file_;
  bool hasLinesToDrop_ = false;
  /// The bytes that stay. Fewer stay if the first new line is another evaluation at `resumedStep_`.
  uint64_t keptBytes_ = 0;
  uint64_t bytesBeforeEvaluation_ = 0;
  int64_t resumedStep_ = 0;
};

} // namespace ingot
