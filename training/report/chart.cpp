#include "training/report/chart.h"

#include "training/report/markup.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace ingot::report {

namespace {

using Style = Series::Style;

// The plot within the picture, in pixels.
constexpr double kLeft = 58, kRight = 520, kTop = 8, kBottom = 200;
constexpr const char* kViewBox = "0 0 550 240";
constexpr int kMostTicks = 6;
/// In report.css.
constexpr size_t kColours = 8;

/// Maps values, or their logarithms, to pixels.
class Axis {
public:
  Axis(double from, double to, bool isLogarithmic)
      : from_(from), to_(to), isLogarithmic_(isLogarithmic) {}

  bool shows(double value) const { return std::isfinite(scaled(value)); }

  void include(double value) {
    if (shows(value)) {
      least_ = std::min(least_, scaled(value));
      most_ = std::max(most_, scaled(value));
    }
  }

  /// Widens a range that is empty or a single value.
  void settle() {
    if (least_ > most_)
      least_ = most_ = 0;
    if (const double room = std::max(std::abs(most_), 1e-30); most_ - least_ <= room * 1e-9) {
      least_ -= isLogarithmic_ || most_ == 0 ? 1 : room / 2;
      most_ += isLogarithmic_ || most_ == 0 ? 1 : room / 2;
    }
  }

  double operator()(double value) const {
    return from_ + ((to_ - from_) * (scaled(value) - least_) / (most_ - least_));
  }

  /// Round values, at least `finest` apart.
  std::vector<double> ticks(double finest = 0) const {
    if (isLogarithmic_ && most_ - least_ >= 2) {
      std::vector<double> powers = roundValues(least_, most_, 1);
      std::ranges::transform(powers, powers.begin(), [](double x) { return std::pow(10, x); });
      return powers;
    }
    return isLogarithmic_ ? oneTwoFive() : roundValues(least_, most_, finest);
  }

private:
  double scaled(double value) const { return isLogarithmic_ ? std::log10(value) : value; }

  static std::vector<double> roundValues(double least, double most, double finest) {
    const double rough = std::max((most - least) / kMostTicks, finest);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double step = power * (rough <= power       ? 1
                                 : rough <= 2 * power ? 2
                                 : rough <= 5 * power ? 5
                                                      : 10);
    std::vector<double> values;
    const double first = std::ceil(least / step);
    for (int i = 0; i <= kMostTicks && (first + i) * step <= most; ++i)
      values.push_back((first + i) * step);
    return values;
  }

  /// Ticks at 1, 2 and 5, for a logarithmic axis of less than two decades.
  std::vector<double> oneTwoFive() const {
    std::vector<double> values;
    for (const double factor : {1, 2, 5, 10, 20, 50, 100, 200, 500}) {
      const double value = factor * std::pow(10, std::floor(least_));
      if (scaled(value) >= least_ && scaled(value) <= most_)
        values.push_back(value);
    }
    return values.size() >= 3 ? values : roundValues(std::pow(10, least_), std::pow(10, most_), 0);
  }

  double from_, to_;
  bool isLogarithmic_;
  double least_ = HUGE_VAL, most_ = -HUGE_VAL;
};

/// The points that share a column of pixels, in pixels.
struct Column {
  double mean() const { return sum / shown; }

  double top = HUGE_VAL;
  double bottom = -HUGE_VAL;
  double sum = 0;
  int shown = 0;
};

class Painter {
public:
  explicit Painter(const Chart& chart)
      : chart_(chart), x_(kLeft, kRight, false), y_(kBottom, kTop, chart.isLogarithmic) {
    for (const Series& series : chart.series) {
      if (series.style == Style::area)
        y_.include(0);
      for (const auto& [x, y] : series.points) {
        x_.include(x);
        y_.include(series.style == Style::marks ? NAN : y);
      }
    }
    x_.settle();
    y_.settle();
  }

  std::string figure() const {
    std::string legend;
    std::string picture = grid();
    for (size_t i = 0; i < chart_.series.size(); ++i) {
      const Series& series = chart_.series[i];
      if (chart_.series.size() > 1)
        legend +=
            fmt::format(" <span class='key s{}'>{}</span>", i % kColours, escaped(series.name));
      picture += fmt::format("<g class='s{}'>{}</g>\n", i % kColours, shapesOf(series));
    }
    return fmt::format("<figure><figcaption>{0}{1}</figcaption>\n"
                       "<svg viewBox='{2}' role='img' aria-label='{0}'>\n{3}</svg></figure>\n",
                       escaped(chart_.title), legend, kViewBox, picture);
  }

private:
  std::string grid() const {
    std::string markup;
    for (const double value : y_.ticks())
      markup += fmt::format("<path class='grid' d='M{0} {1:.1f}H{2}'/>"
                            "<text x='{3}' y='{1:.1f}' dy='4' text-anchor='end'>{4:.5g}</text>\n",
                            kLeft, y_(value), kRight, kLeft - 6, value);
    for (const double value : x_.ticks(1))
      markup += fmt::format("<text x='{:.1f}' y='{}' text-anchor='middle'>{:.0f}</text>\n",
                            x_(value), kBottom + 18, value);
    return markup + fmt::format("<text x='{}' y='{}' text-anchor='middle'>{}</text>\n",
                                (kLeft + kRight) / 2, kBottom + 35, escaped(chart_.xName));
  }

  std::map<long, Column> columnsOf(const Series& series) const {
    std::map<long, Column> columns;
    for (const auto& [x, y] : series.points) {
      Column& column = columns[std::lround(x_(x))];
      if (y_.shows(y))
        column = {std::min(column.top, y_(y)), std::max(column.bottom, y_(y)), column.sum + y_(y),
                  column.shown + 1};
    }
    return columns;
  }

  std::string shapesOf(const Series& series) const {
    std::string path;
    std::string ranges;
    bool isBroken = true;
    for (const auto& [x, column] : columnsOf(series)) {
      if (series.style == Style::marks)
        path += fmt::format("M{} {}v-14", x, kBottom);
      else if (series.style == Style::area)
        path += fmt::format("H{}V{:.1f}", x, column.top);
      else if (column.shown > 0)
        path += fmt::format(isBroken || series.style == Style::dots ? fmt::runtime("M{} {:.1f}h0")
                                                                    : fmt::runtime("L{} {:.1f}"),
                            x, column.mean());
      if (series.style == Style::line && column.shown > 1)
        ranges += fmt::format("M{} {:.1f}V{:.1f}", x, column.top, column.bottom);
      isBroken = column.shown == 0;
    }
    if (series.style == Style::area)
      return fmt::format("<path class='area' d='M{0} {1}{2}V{1}z'/>", kLeft, kBottom, path);
    return fmt::format("<path class='range' d='{}'/><path class='{}' d='{}'/>", ranges,
                       series.style == Style::dots ? "dots" : "line", path);
  }

  const Chart& chart_;
  Axis x_, y_;
};

} // namespace

std::string draw(const Chart& chart) { return Painter(chart).figure(); }

} // namespace ingot::report
