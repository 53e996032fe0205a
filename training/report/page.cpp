#include "training/report/page.h"

#include "runtime/base/output.h"
#include "training/report/markup.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace ingot::report {

namespace {

constexpr const char* kStyleSheet =
#include "training/report/report.css.inc"
    ;

} // namespace

void writePage(std::string_view title, std::string_view markup, const std::filesystem::path& file) {
  writeOutput(file, kReportOutput,
              fmt::format("{}{}<style>\n{}</style>\n{}{}", kReportOutput.signature,
                          element("title", title), kStyleSheet, element("h1", title), markup));
}

std::string sideBySide(const std::string& markup) {
  return "<div class=pair>\n" + markup + "</div>\n";
}

Series validationLossOf(const History& history, std::string name) {
  Series series = {std::move(name), {}, Series::Style::dots};
  for (const Validation& validation : history.validations)
    series.points.push_back({static_cast<double>(validation.step), validation.loss});
  return series;
}

Series accuracyOf(const History& history, std::string name) {
  Series series = {std::move(name), {}, Series::Style::dots};
  for (const Validation& validation : history.validations) {
    if (validation.accuracy)
      series.points.push_back({static_cast<double>(validation.step), 100 * *validation.accuracy});
  }
  return series;
}

std::string settingsOf(std::span<const Report> runs) {
  Cells headings = {"Setting"};
  std::set<std::string> names;
  std::vector<const Metadata*> columns;
  std::string notes;
  for (const Report& run : runs) {
    if (run.history.settings.empty()) {
      notes += element("p", fmt::format("The settings of {} are not known.", run.title));
      continue;
    }
    headings.push_back(run.title);
    columns.push_back(&run.history.settings);
    for (const auto& [name, value] : run.history.settings)
      names.insert(name);
  }
  if (columns.empty())
    return "";
  std::vector<Cells> rows = {headings};
  size_t differing = 0;
  for (const std::string& name : names) {
    Cells row = {name};
    for (const Metadata* settings : columns)
      row.push_back(settings->contains(name) ? settings->at(name) : "");
    const bool isShared = std::count(row.begin() + 1, row.end(), row.back()) == std::ssize(columns);
    rows.insert(isShared ? rows.end() : rows.begin() + static_cast<ptrdiff_t>(++differing), row);
  }
  return element("h2", "Settings") + notes + table(rows, headings.size(), differing);
}

} // namespace ingot::report
