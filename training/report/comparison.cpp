// Several runs on one page.

#include "training/report/markup.h"
#include "training/report/page.h"

#include <fmt/core.h>

#include <algorithm>

namespace ingot {

namespace {

using namespace report;

Cells resultsOf(const Report& run) {
  const auto& [steps, validations, settings] = run.history;
  int64_t tokens = 0;
  double milliseconds = 0;
  for (const StepReport& step : steps) {
    tokens += step.tokens;
    milliseconds += step.milliseconds;
  }
  Cells cells = {run.title, std::to_string(steps.empty() ? 0 : steps.back().step),
                 std::to_string(tokens), fmt::format("{:.1f}", milliseconds / 1000),
                 steps.empty() ? "" : fmt::format("{:.4f}", steps.back().loss)};
  const Validation last = validations.empty() ? Validation() : validations.back();
  cells.push_back(validations.empty() ? ""
                                      : fmt::format("{:.4f} at step {}", last.loss, last.step));
  cells.push_back(last.accuracy ? fmt::format("{:.2f}%", 100 * *last.accuracy) : "");
  return cells;
}

std::string curvesOf(const std::vector<Report>& runs) {
  // Every chart has a series for each run, even an empty one, so that a run keeps its colour.
  const auto together = [&](const char* title, const auto& seriesOf, bool isLogarithmic = false) {
    Chart chart = {title, "step", {}, isLogarithmic};
    for (const Report& run : runs)
      chart.series.push_back(seriesOf(run.history, run.title));
    const auto isEmpty = [](const Series& series) { return series.points.empty(); };
    return std::ranges::all_of(chart.series, isEmpty) ? "" : draw(chart);
  };
  const auto each = [](auto field) {
    return [=](const History& history, const std::string& name) {
      return curveOf(history, name, field);
    };
  };
  return sideBySide(together("Training loss", each(&StepReport::loss)) +
                    together("Validation loss", validationLossOf) +
                    together("Token accuracy in validation, %", accuracyOf) +
                    together("Gradient norm", each(&StepReport::gradNorm), true) +
                    together("Learning rate", each(&StepReport::rate)) +
                    together("Milliseconds", each(&StepReport::milliseconds), true));
}

} // namespace

void writeComparison(const std::vector<Report>& runs, const std::filesystem::path& file) {
  std::vector<Cells> results = {{"Run", "Steps", "Tokens or samples", "Seconds", "Last loss",
                                 "Last validation loss", "Token accuracy"}};
  std::ranges::transform(runs, std::back_inserter(results), resultsOf);
  writePage(fmt::format("{} runs", runs.size()),
            table(results, 1) + element("h2", "Training") + curvesOf(runs) + settingsOf(runs),
            file);
}

} // namespace ingot
