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
    /// Broken where no value is finite.
    line,
    dots,
    /// From zero up. A later one covers an earlier one.
    area,
    /// A stroke at each x, along the bottom.
    marks,
  };

  /// For the legend, which a lone series does without.
  std::string name;
  /// In the order of x.
  std::vector<Point> points;
  Style style = Style::line;
};

struct Chart {
  std::string title;
  std::string xName;
  std::vector<Series> series;
  /// Leaves out what is not above zero.
  bool isLogarithmic = false;
};

/// A `<figure>` with the chart in SVG, whose size depends on its pixels and not on its points.
std::string draw(const Chart& chart);

} // namespace ingot::report
