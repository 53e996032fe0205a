#pragma once

#include <cstdint>
#include <functional>

namespace ingot {

/// The learning rate, given how many updates came before. A skipped step is no update.
using Schedule = std::function<double(int64_t updates)>;

struct ScheduleOptions {
  double rate = 1e-3;
  double minRate = 0;
  /// Updates over which the learning rate climbs linearly to `rate`.
  int64_t warmup = 0;
  /// Updates, warm-up included, after which the learning rate is `minRate`.
  int64_t steps = 0;
  /// For `wsdSchedule`: the last share of `steps`, over which the learning rate falls.
  double decayFraction = 0.2;
};
using CosineOptions = ScheduleOptions;

// Each schedule begins with the warm-up.

/// Falls to `minRate` along half a cosine.
Schedule cosineSchedule(const ScheduleOptions& options);
/// Falls to `minRate` along a line.
Schedule linearSchedule(const ScheduleOptions& options);
/// Warmup-stable-decay: holds `rate`, and falls along a line at the end.
Schedule wsdSchedule(const ScheduleOptions& options);
/// Holds `rate` for ever.
Schedule constantSchedule(const ScheduleOptions& options);

} // namespace ingot
