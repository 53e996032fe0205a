#include "runtime/base/refuse.h"

#include <ingot/schedule.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ingot {

namespace {

/// Warms up, holds until the update `start`, and then decays. `height` goes from 1 to 0 as the
/// decay's progress goes from 0 to 1.
Schedule decaying(const ScheduleOptions& options, int64_t start, double (*height)(double)) {
  if (!std::isfinite(options.rate) || options.rate < 0)
    refuse("a schedule's learning rate must be finite and at least 0, not {}", options.rate);
  if (std::isnan(options.minRate) || options.minRate < 0 || options.minRate > options.rate)
    refuse("a schedule's final rate must be between 0 and its peak rate {}, not {}", options.rate,
           options.minRate);
  if (options.warmup < 0 || options.steps < 0)
    refuse("a schedule cannot have {} updates of warm-up in {} steps", options.warmup,
           options.steps);

  return [=](int64_t updates) {
    if (updates < options.warmup)
      return options.rate * static_cast<double>(updates + 1) / static_cast<double>(options.warmup);
    if (updates < start)
      return options.rate;
    if (updates >= options.steps)
      return options.minRate;
    const double progress =
        static_cast<double>(updates - start) / static_cast<double>(options.steps - start);
    return std::lerp(options.minRate, options.rate, height(progress));
  };
}

double line(double progress) { return 1 - progress; }

} // namespace

Schedule cosineSchedule(const ScheduleOptions& options) {
  return decaying(options, options.warmup,
                  [](double progress) { return (1 + std::cos(std::numbers::pi * progress)) / 2; });
}

Schedule linearSchedule(const ScheduleOptions& options) {
  return decaying(options, options.warmup, line);
}

Schedule wsdSchedule(const ScheduleOptions& options) {
  if (!(options.decayFraction >= 0 && options.decayFraction <= 1))
    refuse("a schedule decays over 0 to 1 of its steps, not {}", options.decayFraction);
  const int64_t decay = std::llround(options.decayFraction * static_cast<double>(options.steps));
  return decaying(options, std::max(options.warmup, options.steps - decay), line);
}

Schedule constantSchedule(const ScheduleOptions& options) {
  return decaying(options, INT64_MAX, line);
}

} // namespace ingot
