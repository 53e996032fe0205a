#include "runtime/base/refuse.h"

#include <ingot/schedule.h>

#include <cmath>
#include <numbers>

namespace ingot {

Schedule cosineSchedule(const CosineOptions& options) {
  if (!std::isfinite(options.rate) || options.rate < 0)
    refuse("a schedule's learning rate must be finite and at least 0, not {}", options.rate);
  if (std::isnan(options.minRate) || options.minRate < 0 || options.minRate > options.rate)
    refuse("a schedule's final rate must be between 0 and its peak rate {}, not {}", options.rate,
           options.minRate);
  if (options.warmup < 0 || options.steps < 0)
    refuse("a schedule cannot have {} updates of warm-up in {} steps", options.warmup,
           options.steps);

  return [options](int64_t updates) {
    if (updates < options.warmup)
      return options.rate * static_cast<double>(updates + 1) / static_cast<double>(options.warmup);
    if (updates >= options.steps)
      return options.minRate;
    const double progress = static_cast<double>(updates - options.warmup) /
                            static_cast<double>(options.steps - options.warmup);
    return std::lerp(options.minRate, options.rate,
                     (1 + std::cos(std::numbers::pi * progress)) / 2);
  };
}

} // namespace ingot
