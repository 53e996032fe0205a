#pragma once

#include <cstdint>
#include <functional>

namespace ingot {

/// The learning rate, given how many updates came before. A skipped step is no update.
using Schedule = std::function<double(int64_t updates)>;

struct CosineOptions {
  double rate = 1e-3;
  double minRate = 0;
  /// Updates over which the learning rate climbs linearly to `rate`.
  int64_t warmup = 0;
  /// Updates, warm-up included, after which the learning rate is `minRate`.
  int64_t steps = 0;
};

Schedule cosineSchedule(const CosineOptions& options);

} // namespace ingot
