#pragma once

#include "tests/tools/tool.h"

namespace ingot::test {

/// What `--profile` wrote. Reading it fails the test if two events of a track overlap.
struct Trace {
  explicit Trace(std::string_view json);

  /// Expects the tables to hold all of the plan's work and all of the step's time.
  void expectToCover(const Numbers& plan) const;

  /// How many each track has, by names such as "rank 0: thread 1".
  std::map<std::string, int> events;
  /// Each table's sum over the rows of kernels, by "kinds", "kernels" and "layers".
  std::map<std::string, Numbers> sums;
  std::vector<Numbers> ranks;
};

} // namespace ingot::test
