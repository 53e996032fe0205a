#include "tools/shared/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

namespace ingot::cli {

namespace {

using namespace std::chrono_literals;

constexpr auto kRedrawInterval = 100ms;
constexpr auto kLineInterval = 30s;
constexpr int64_t kLinesInARun = 20;
constexpr int64_t kMaxBarWidth = 30;
constexpr int64_t kMinBarWidth = 5;
constexpr std::string_view kClearLine = "\r\x1b[K";

bool stderrIsTerminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (!kind || std::string_view(kind) != "dumb");
}

int64_t terminalWidth() {
  constexpr int64_t kUsualWidth = 80;
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
                                                                         : kUsualWidth;
}

/// "4:05" or "1:04:05".
std::string formatDuration(double seconds) {
  const auto total = static_cast<int64_t>(seconds);
  if (total < 3600)
    return fmt::format("{}:{:02}", total / 60, total % 60);
  return fmt::format("{}:{:02}:{:02}", total / 3600, total / 60 % 60, total % 60);
}

/// A run goes on if its terminal has gone away, so a failure to write is no error.
void write(const std::string& text) {
  if (speaksForJob())
    std::fputs(text.c_str(), stderr);
}

/// The cursor is at the end of a progress bar, which the next update draws over.
bool barIsOpen = false;

void endLine() {
  if (std::exchange(barIsOpen, false))
    write("\n");
}

} // namespace

Progress::Progress(int64_t steps, int64_t done, std::string_view unit)
    : steps_(steps), doneBefore_(done), unit_(unit), onTerminal_(stderrIsTerminal()) {}

Progress::~Progress() { endLine(); }

void Progress::show(const StepReport& report) {
  tokens_ += report.tokens;
  skipped_ += report.skipped ? 1 : 0;
  stepSeconds_ += report.milliseconds / 1000;
  const bool isLast = report.step == steps_;
  const bool isMilestone = report.step % std::max<int64_t>(steps_ / kLinesInARun, 1) == 0;
  const int64_t doneHere = report.step - doneBefore_;
  if (doneHere > 1 && !isLast && !isMilestone && !isDue())
    return;

  const double elapsed = std::chrono::duration<double>(Clock::now() - started_).count();
  const double left =
      elapsed * static_cast<double>(steps_ - report.step) / static_cast<double>(doneHere);
  update(report.step, steps_,
         fmt::format("step {}/{}  loss {:.4f}  {:.0f} {}/s  {} {}{}", report.step, steps_,
                     report.loss, static_cast<double>(tokens_) / stepSeconds_, unit_,
                     formatDuration(isLast ? elapsed : left), isLast ? "in all" : "left",
                     skipped_ > 0 ? fmt::format("  {} skipped", skipped_) : ""));
  if (isLast)
    endLine();
}

void Progress::show(const Validation& validation) {
  if (std::exchange(barIsOpen, false))
    write(std::string(kClearLine));
  const std::string accuracy =
      validation.accuracy ? fmt::format("token accuracy {:.2f}%", 100 * *validation.accuracy) : "";
  // The last validation's loss is the run's result, which goes to stdout.
  if (validation.step < steps_)
    write(fmt::format("step {}/{}  validation loss {:.4f}{}{}\n", validation.step, steps_,
                      validation.loss, accuracy.empty() ? "" : "  ", accuracy));
  else if (!accuracy.empty())
    write(accuracy + '\n');
  // The time that is left follows from the steps alone.
  if (validation.step == doneBefore_)
    started_ = Clock::now();
}

void Progress::showEvaluating(int64_t done, int64_t total) {
  if (isDue())
    update(done, total, fmt::format("evaluating {}/{}", done, total));
}

bool Progress::isDue() const {
  return Clock::now() - shown_ >= (onTerminal_ ? kRedrawInterval : kLineInterval);
}

void Progress::update(int64_t done, int64_t total, std::string_view status) {
  shown_ = Clock::now();
  if (!onTerminal_) {
    write(fmt::format("{}\n", status));
    return;
  }
  // A line that reached the last column would wrap, and could not be drawn over.
  const int64_t columns = terminalWidth() - 1;
  const int64_t width = std::min(kMaxBarWidth, columns - std::ssize(status) - std::ssize("[]"));
  std::string line(status);
  if (width >= kMinBarWidth)
    line = fmt::format("[{:<{}}] {}", std::string(width * done / total, '='), width, status);
  write(fmt::format("{}{:.{}}", kClearLine, line, columns));
  barIsOpen = true;
}

void Progress::printLine(const std::string& line) {
  endLine();
  write(line + '\n');
}

} // namespace ingot::cli
