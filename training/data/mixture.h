#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ingot {

/// Interleaves sources as evenly as their weights allow, so that any stretch of rows has each
/// source's share. Where a row comes from follows from its number alone.
class Mixture {
public:
  /// Throws an InputError unless each weight is positive, and large enough to ever be drawn.
  explicit Mixture(std::span<const double> weights);

  struct Draw {
    int64_t source;
    /// The draws from that source before this one.
    int64_t number;
  };
  Draw at(int64_t row) const;
  /// A source's rows in each period.
  const std::vector<int64_t>& counts() const { return counts_; }

private:
  std::vector<int64_t> counts_;
  std::vector<Draw> period_;
};

} // namespace ingot
