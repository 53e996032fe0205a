#pragma once

#include <ingot/train.h>

#include <filesystem>
#include <memory>
#include <string_view>

namespace ingot {

class File;

/// A training log in JSON Lines. Each line reaches the file at once, floats have the digits to
/// round-trip, and one that is not finite is `null`.
class Log {
public:
  /// Throws an InputError if the file cannot be written. What it holds stays until the first
  /// line replaces it, so a run that fails to start destroys no earlier log.
  explicit Log(const std::filesystem::path& file);
  Log(Log&& other) noexcept;
  Log& operator=(Log&& other) noexcept;
  ~Log();

  /// `step`, `loss`, `grad_norm`, `lr`, `loss_scale`, `skipped`, `tokens` and `step_ms`.
  void write(const StepReport& report);
  /// `step`, `val_loss` and `val_tokens`.
  void write(const Validation& validation);

private:
  void append(std::string_view line);

  std::unique_ptr<File> file_;
  bool started_ = false;
};

} // namespace ingot
