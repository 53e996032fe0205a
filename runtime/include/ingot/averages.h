// The names under which programs and checkpoints keep the weights that `averaged` averages.
#pragma once

#include <string>
#include <string_view>

namespace ingot {

/// The optimizer's state, beside each parameter.
inline constexpr std::string_view kAverageState = "averaged_weight";

inline std::string nameOfAverage(std::string_view step, std::string_view parameter) {
  return std::string("$")
      .append(step)
      .append("/optimizer/")
      .append(parameter)
      .append("/$")
      .append(kAverageState);
}

} // namespace ingot
