#pragma once

#include "runtime/base/ordered_route.h"
#include "runtime/format/format.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace ingot::test {

/// One collective of several transfers, on all ranks of the job.
struct CollectiveCase {
  /// Runs it twice on different values, and compares this rank's results with plain loops.
  bool passes(bool onGpu) const;

  format::CollectiveKind kind;
  format::RankGroup group;
  /// For each transfer, the elements of a part.
  std::vector<int64_t> parts;
  format::Element element = format::Element::F32;
  format::Reducer reducer = format::Reducer::Sum;
  /// Makes a reduce-scatter an ordered sum.
  std::optional<OrderedRoute> route = {};
};

} // namespace ingot::test
