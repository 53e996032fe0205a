#include "runtime/base/json.h"
#include "runtime/base/output.h"
#include "runtime/base/refuse.h"

#include <ingot/log.h>

#include <fstream>
#include <utility>

namespace ingot {

namespace {

std::unique_ptr<File> openLog(const std::filesystem::path& path) {
  if (isStream(path))
    return std::make_unique<File>(openStream(path));
  checkOutput(path, kLogOutput);
  auto file = std::make_unique<File>(File::openToWrite(path));
  if (!file->tryLock())
    refuse("another run is writing the log '{}'; name another file", path.c_str());
  return file;
}

} // namespace

Log::Log(const std::filesystem::path& file) : file_(openLog(file)) {
  if (!isStream(file) && file_->size() > 0)
    refuse("'{}' is the log of another run; name another file, or remove it", file.c_str());
}

Log::Log(const std::filesystem::path& file, int64_t step)
    : file_(openLog(file)), hasLinesToDrop_(!isStream(file)), resumedStep_(step) {
  if (!hasLinesToDrop_)
    return;
  std::ifstream lines(file);
  // A last line without a newline was cut off when the run died.
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    const auto fields = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    const nlohmann::json& lineStep = member(fields, "step");
    const bool isEvaluation = fields.contains("val_loss");
    if (!lineStep.is_number_integer() || !(isEvaluation || fields.contains("loss")))
      refuse("'{}' has lines that are not of a training log; name another file", file.c_str());
    if (lineStep > step || step == 0)
      break;
    keptBytes_ += line.size() + 1;
    if (lineStep != step || !isEvaluation)
      bytesBeforeEvaluation_ = keptBytes_;
  }
}

Log::Log(Log&& other) noexcept = default;
Log& Log::operator=(Log&& other) noexcept = default;
Log::~Log() = default;

void Log::write(const StepReport& report) {
  append(jsonLine({{"step", report.step},
                   {"loss", shortest(report.loss)},
                   {"grad_norm", shortest(report.gradNorm)},
                   {"lr", shortest(report.rate)},
                   {"loss_scale", shortest(report.lossScale)},
                   {"skipped", report.skipped},
                   {"tokens", report.tokens},
                   {"step_ms", report.milliseconds}}));
}

void Log::write(const Validation& validation) {
  // A run that had ended already evaluates again when it is resumed.
  if (validation.step == resumedStep_)
    keptBytes_ = bytesBeforeEvaluation_;
  JsonOutput line = {
      {"step", validation.step}, {"val_loss", validation.loss}, {"val_tokens", validation.tokens}};
  if (validation.accuracy)
    line["val_accuracy"] = *validation.accuracy;
  append(jsonLine(line));
}

void Log::append(std::string_view line) {
  if (std::exchange(hasLinesToDrop_, false))
    file_->truncate(keptBytes_);
  file_->write(std::as_bytes(std::span(line)));
}

} // namespace ingot
