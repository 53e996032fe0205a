#include "runtime/program/schedule.h"
#include "training/report/markup.h"
#include "training/report/page.h"

#include <fmt/core.h>
#include <ingot/report.h>

#include <algorithm>
#include <cmath>

namespace ingot {

namespace {

using namespace report;
using Style = Series::Style;

constexpr size_t kProfileRows = 20;

std::string summaryOf(const History& history) {
  if (history.steps.empty())
    return element("p", "No step has run.");
  double milliseconds = 0;
  for (const StepReport& step : history.steps)
    milliseconds += step.milliseconds;
  std::string text = fmt::format(
      "Steps {} to {} took {:.1f} s, and {} of them were skipped. The last loss is {:.4f}",
      history.steps.front().step, history.steps.back().step, milliseconds / 1000,
      std::ranges::count(history.steps, true, &StepReport::skipped), history.steps.back().loss);
  if (!history.validations.empty() && history.validations.back().step > 0)
    text += fmt::format(", and {:.4f} on the validation data", history.validations.back().loss);
  return element("p", text + ".");
}

std::string curvesOf(const History& history) {
  const auto curve = [&](const char* name, auto field) { return curveOf(history, name, field); };
  Chart loss = {"Loss", "step", {curve("training", &StepReport::loss)}};
  if (!history.validations.empty())
    loss.series.push_back(validationLossOf(history, "validation"));
  const Series accuracy = accuracyOf(history, "");
  Series skips = {"skipped step", {}, Style::marks};
  for (const StepReport& step : history.steps) {
    if (step.skipped)
      skips.points.push_back({static_cast<double>(step.step), 0});
  }
  return element("h2", "Training") +
         sideBySide(
             draw(loss) +
             (accuracy.points.empty()
                  ? ""
                  : draw({"Token accuracy in validation, %", "step", {accuracy}})) +
             draw({"Gradient norm", "step", {curve("", &StepReport::gradNorm)}, true}) +
             draw({"Loss scale", "step", {curve("scale", &StepReport::lossScale), skips}, true}) +
             draw({"Learning rate", "step", {curve("", &StepReport::rate)}}) +
             draw({"Milliseconds", "step", {curve("", &StepReport::milliseconds)}, true}));
}

/// The memory timeline of one micro-batch and the update, on the first stage.
std::string timelineOf(const format::Program& program) {
  std::vector<int> entries = {program.predict()};
  if (items(program.steps()).size() > 0)
    entries = {program.steps()->Get(0)->accumulate(), program.steps()->Get(0)->apply()};
  std::erase(entries, -1);
  Series all = {"temporaries", {}, Style::area};
  Series saved = {"saved for the backward pass", {}, Style::area};
  const auto mebibytes = [](uint64_t bytes) { return static_cast<double>(bytes) / 1_MiB; };
  for (const int entry : entries) {
    forEachTask(program, *program.entries()->Get(entry), /*stage=*/0,
                [&](const format::Entry& task) {
                  for (const format::Occupancy* bytes : items(task.occupancy())) {
                    const auto launch = static_cast<double>(all.points.size());
                    all.points.push_back({launch, mebibytes(bytes->saved() + bytes->temporary())});
                    saved.points.push_back({launch, mebibytes(bytes->saved())});
                  }
                });
  }
  return draw({"MiB beside the state", "launch", {all, saved}});
}

std::string memoryOf(const Program& program, int threads) {
  const Plan plan = program.plan({.threads = threads});
  const PeakParts& parts = plan.parts;
  std::vector<Cells> rows = {{"At the peak, on each rank", formatBytes(plan.peakBytes)}};
  for (const auto& [name, bytes] : std::initializer_list<std::pair<const char*, uint64_t>>{
           {"weights", parts.weights},
           {"gradients", parts.gradients},
           {"optimizer", parts.optimizer},
           {"other state", parts.otherState},
           {"saved for the backward pass", parts.saved},
           {"temporaries", parts.temporaries},
           {"gaps", parts.gaps},
           {"scratch and workspace", parts.scratch + parts.workspace}})
    rows.push_back({name, formatBytes(bytes)});
  std::string markup = sideBySide(timelineOf(rootOf(program)) + table(rows, 1));
  for (const std::string& decision : plan.decisions)
    markup += element("p", decision);
  return element("h2", "Memory") + markup;
}

std::string tag(const char* kind, std::string_view name) {
  return fmt::format("<span class='layer {}'>{}</span>", kind, escaped(name));
}

/// A line for each block, which is a path up to its last number, with the layers in it.
std::string precisionOf(const format::Program& program) {
  std::vector<std::pair<std::string_view, std::string>> lines;
  std::string half = "16 bits";
  bool hasFp8 = false;
  for (const format::Layer* layer : items(program.layers())) {
    const std::string_view path = text(layer->path());
    size_t start = 0;
    for (size_t at = 0, end = 0; (end = path.find('/', at)) != std::string_view::npos;
         at = end + 1) {
      if (path.find_first_not_of("0123456789", at) == end)
        start = end + 1;
    }
    if (lines.empty() || lines.back().first != path.substr(0, start))
      lines.emplace_back(path.substr(0, start), "");
    const bool isHalf = layer->element() != format::Element::F32;
    const bool isInFp8 = layer->element() == format::Element::E4M3;
    hasFp8 |= isInFp8;
    if (isHalf && !isInFp8)
      half = toString(dtypeOf(layer->element()));
    lines.back().second += tag(layer->island() ? "island"
                               : isInFp8       ? "fp8"
                               : isHalf        ? "half"
                                               : "full",
                               path.substr(start));
  }
  std::string markup;
  for (const auto& [block, layers] : lines)
    markup += element("div", block) + "<div>" + layers + "</div>\n";
  return fmt::format(
      "{}<p>{} {} {}</p>\n<div class=layers>\n{}</div>\n", element("h2", "Precision"),
      (hasFp8 ? tag("fp8", "multiplies in fp8") + " " : "") + tag("half", "rounds to " + half),
      tag("full", "all in fp32"), tag("island", "in an fp32 region"), markup);
}

std::string profileOf(const Profile& profile) {
  const double step = profile.ranks.at(profile.rank).step;
  const auto withCost = [&](Cells cells, const ProfileCost& cost) {
    const auto rate = [&](double amount) {
      return amount > 0 && cost.milliseconds > 0
                 ? fmt::format("{:.1f}", amount / cost.milliseconds / 1e6)
                 : "";
    };
    cells.insert(cells.end(), {fmt::format("{:.3f}", cost.milliseconds),
                               fmt::format("{:.1f}%", 100 * cost.milliseconds / step),
                               rate(cost.flops), rate(cost.bytes)});
    return cells;
  };
  const auto costliest = [](const auto& rows) {
    return std::span(rows).first(std::min(rows.size(), kProfileRows));
  };
  std::vector<Cells> layers = {{"Layer", "Source", "ms", "of a step", "GFLOP/s", "GB/s"}};
  for (const LayerProfile& layer : costliest(profile.layers)) {
    const std::string file = std::filesystem::path(layer.file).filename();
    layers.push_back(withCost({layer.path.empty() ? "(none)" : layer.path,
                               file.empty() ? "" : fmt::format("{}:{}", file, layer.line)},
                              layer.cost));
  }
  std::vector<Cells> kernels = {
      {"Kernel", "Part", "Shape", "Layer", "ms", "of a step", "GFLOP/s", "GB/s"}};
  for (const ProfileRow& row : costliest(profile.kernels))
    kernels.push_back(
        withCost({row.kernel, std::string(toString(row.part)), row.shape, row.layer}, row.cost));
  return element("h2", "Profile") +
         element("p", fmt::format("The mean of {} steps is {:.3f} ms. The ceilings are {:.0f} "
                                  "GFLOP/s and {:.0f} GB/s.",
                                  profile.steps, step, profile.ceilings.gflops,
                                  profile.ceilings.gigabytesPerSecond)) +
         table(layers, 2) + table(kernels, 4);
}

} // namespace

void writeReport(const Report& report, const std::filesystem::path& file) {
  std::string page = summaryOf(report.history);
  if (!report.history.steps.empty())
    page += curvesOf(report.history);
  if (report.program) {
    page += memoryOf(*report.program, report.profile ? report.profile->threads : 0);
    if (const format::Program& root = rootOf(*report.program); items(root.layers()).size() > 0)
      page += precisionOf(root);
  }
  if (report.profile && report.profile->steps > 0)
    page += profileOf(*report.profile);
  writePage(report.title, page + settingsOf({&report, 1}), file);
}

} // namespace ingot
