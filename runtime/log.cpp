#include "runtime/file.h"

#include <fmt/core.h>
#include <ingot/log.h>

#include <cmath>
#include <utility>

namespace ingot {

namespace {

/// The shortest digits that read back as `value` in its own type. JSON has no infinity or NaN.
template <class Float> std::string number(Float value) {
  return std::isfinite(value) ? fmt::format("{}", value) : "null";
}

} // namespace

Log::Log(const std::filesystem::path& file)
    : file_(std::make_unique<File>(File::openToWrite(file))) {}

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
  append(fmt::format(R"({{"step":{},"val_loss":{},"val_tokens":{}}})"
                     "\n",
                     validation.step, number(validation.loss), validation.tokens));
}

void Log::append(std::string_view line) {
  if (!std::exchange(started_, true))
    file_->truncate();
  file_->write(std::as_bytes(std::span(line)));
}

} // namespace ingot
