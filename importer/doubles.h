// A graph has no float64. Models use it for tables, such as positions or a schedule of noise, and
// those are computed here and rounded once.
#pragma once

#include "importer/calls/call.h"

namespace ingot::importer {

class Doubles {
public:
  /// Replaces the call's float64 results by constants. Fails if it computes more than a scalar in
  /// float64 that cannot be.
  void fold(const Call& call, Results& results);

private:
  /// In row-major order.
  using Elements = std::vector<double>;

  std::optional<Elements> elementsOf(const Value& x) const;
  std::optional<Elements> operandOf(const Call& call, std::string_view name,
                                    const Shape& shape) const;
  std::optional<Elements> moved(const Call& call, size_t result) const;
  std::optional<Elements> computed(const Call& call) const;

  std::map<std::pair<const Call*, size_t>, Elements> known_;
};

} // namespace ingot::importer
