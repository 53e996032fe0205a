#include "frontend/library/optimizers/rules.h"

#include <fmt/core.h>
#include <ingot/error.h>

#include <cmath>

namespace ingot::inline library {

void checkNotNegative(std::string_view field, double value) {
  if (!std::isfinite(static_cast<float>(value)) || value < 0)
    throw InputError(fmt::format("{} must be finite and at least 0, but is {}", field, value));
}

void checkPositive(std::string_view field, double value) {
  if (!std::isnormal(static_cast<float>(value)) || value < 0)
    throw InputError(fmt::format("{} must be finite and above 0 in f32, but is {}", field, value));
}

void checkDecayFactor(std::string_view field, double value) {
  if (std::isnan(value) || value < 0 || static_cast<float>(value) >= 1)
    throw InputError(fmt::format("{} must be in [0, 1), but is {}", field, value));
}

} // namespace ingot::inline library
