#pragma once

#include <ingot/train.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace ingot {

class File;

/// Writes the fields of a `Log` as scalars for TensorBoard, under the same names.
class TensorBoardLog {
public:
  /// Starts a new event file in `folder`, which it creates if need be. TensorBoard then drops what
  /// the folder's older files hold of the steps after `step`, since this run repeats those steps.
  explicit TensorBoardLog(const std::filesystem::path& folder, int64_t step = 0);
  TensorBoardLog(TensorBoardLog&& other) noexcept;
  TensorBoardLog& operator=(TensorBoardLog&& other) noexcept;
  ~TensorBoardLog();

  void write(const StepReport& report);
  void write(const Validation& validation);

private:
  void append(int64_t step, const std::string& content);

  std::unique_ptr<File> file_;
};

} // namespace ingot
