#include "runtime/file.h"
#include "runtime/refuse.h"

#include <fmt/core.h>
#include <ingot/log.h>

#include <charconv>
#include <cmath>
#include <fstream>
#include <optional>
#include <utility>

namespace ingot {

namespace {

/// The shortest digits that read back as `value` in its own type. JSON has no infinity or NaN.
template <class Float> std::string number(Float value) {
  return std::isfinite(value) ? fmt::format("{}", value) : "null";
}

/// The step of one of our own lines, which all start with it.
std::optional<int64_t> stepOf(std::string_view line) {
  constexpr std::string_view kStart = R"({"step":)";
  int64_t step = 0;
  if (!line.starts_with(kStart) || !line.ends_with('}') ||
      std::from_chars(line.data() + kStart.size(), line.data() + line.size(), step).ec !=
          std::errc())
    return std::nullopt;
  return step;
}

} // namespace

Log::Log(const std::filesystem::path& file)
    : file_(std::make_unique<File>(File::openToWrite(file))) {}

Log::Log(const std::filesystem::path& file, int64_t step) : Log(file) {
  resumedStep_ = step;
  // A pipe or a terminal has no size, and nothing to keep.
  if (file_->size() == 0)
    return;
  std::ifstream lines(file);
  if (!lines)
    refuse("cannot read the log '{}' to go on with it: {}", file.c_str(), lastSystemError());
  // A last line without its end was cut off when the run died.
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    const std::optional<int64_t> lineStep = stepOf(line);
    if (lineStep > step)
      break;
    keptBytes_ += line.size() + 1;
    if (lineStep != step || line.find(R"("val_loss":)") == std::string::npos)
      bytesBeforeEvaluation_ = keptBytes_;
  }
}

Log::Log(Log&& other) noexcept = default;
Log& Log::operator=(Log&& other) noexcept = default;
Log::~Log() = default;

void Log::write(const StepReport& report) {
  append(fmt::format(R"({{"step":{},"loss":{},"grad_norm":{},"lr":{},"loss_scale":{},)"
                     R"("skipped":{},"tokens":{},"step_ms":{}}})"
                     "\n",
                     report.step, number(report.loss), number(report.gradNorm), number(report.rate),
                     number(report.lossScale), report.skipped, report.tokens,
                     number(report.milliseconds)));
}

void Log::write(const Validation& validation) {
  // A run that had ended already evaluates again when it is resumed.
  if (validation.step == resumedStep_)
    keptBytes_ = bytesBeforeEvaluation_;
  append(fmt::format(R"({{"step":{},"val_loss":{},"val_tokens":{}}})"
                     "\n",
                     validation.step, number(validation.loss), validation.tokens));
}

void Log::append(std::string_view line) {
  if (!std::exchange(started_, true))
    file_->truncate(keptBytes_);
  file_->write(std::as_bytes(std::span(line)));
}

} // namespace ingot
