#pragma once

#include <string>
#include <vector>

namespace ingot::report {

struct Point {
  double x;
  double y;
};

struct Series {
  enum class Style : uint8_t {
    /// A line, broken where no value is finite.
    line,
    dots,
    /// Filled from zero up. A later area covers an earlier one.
    area,
    /// A stroke at each x, along the bottom.
    marks,
  };

  /// For the legend. A chart with one series has none.
  std::string name;
  /// In the order of x.
  std::vector<Point> points;
  Style style = Style::line;
};

struct Chart {
  std::string title;
  std::string xName;
  std::vector<Series> series;
  /// A logarithmic axis leaves out values that are not above zero.
  bool isLogarithmic = false;
};

/// A `<figure>` with the chart in SVG, whose size depends on its pixels and not on its points.
std::string draw(const Chart& chart);

} // namespace ingot::report
