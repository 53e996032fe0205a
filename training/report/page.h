// The parts that a run's report and a comparison of runs share.
#pragma once

#include "training/report/chart.h"

#include <ingot/report.h>

#include <span>

namespace ingot::report {

/// Writes the page with its style, under the heading `title`.
void writePage(std::string_view title, std::string_view markup, const std::filesystem::path& file);
std::string sideBySide(const std::string& markup);

/// A field of each step.
template <class Field> Series curveOf(const History& history, std::string name, Field field) {
  Series series = {std::move(name), {}};
  for (const StepReport& step : history.steps)
    series.points.push_back({static_cast<double>(step.step), step.*field});
  return series;
}
Series validationLossOf(const History& history, std::string name);
/// In percent. Without points, unless the run is a language model's.
Series accuracyOf(const History& history, std::string name);

/// A table with a column for each run, or nothing if none has settings. The settings that differ
/// come first, and are marked.
std::string settingsOf(std::span<const Report> runs);

} // namespace ingot::report
