#include "training/trainer/hyperparameters.h"

#include "runtime/base/refuse.h"

#include <array>
#include <cmath>
#include <utility>

namespace ingot {

namespace {

struct Domain {
  std::string_view description;
  bool (*contains)(float value);
};

constexpr Domain kNonNegative = {"at least 0", [](float value) { return value >= 0; }};
constexpr Domain kPositive = {"above 0", [](float value) { return value > 0; }};
constexpr Domain kFromOne = {"at least 1", [](float value) { return value >= 1; }};
constexpr Domain kDecay = {"in [0, 1)", [](float value) { return value >= 0 && value < 1; }};
constexpr Domain kShrink = {"in (0, 1]", [](float value) { return value > 0 && value <= 1; }};

constexpr auto kDomains = std::to_array<std::pair<std::string_view, Domain>>({
    {"rate", kNonNegative},
    {"weight_decay", kNonNegative},
    {"clip", kNonNegative},
    {"momentum", kNonNegative},
    {"beta1", kDecay},
    {"beta2", kDecay},
    {"epsilon", kNonNegative},
    {"average_decay", kDecay},
    {"average_start", kNonNegative},
    {"loss_scale", kPositive},
    {"scale_growth", kFromOne},
    {"scale_backoff", kShrink},
    {"scale_interval", kFromOne},
    {"scale_hysteresis", kFromOne},
    {"scale_min", kPositive},
    {"scale_max", kPositive},
});

} // namespace

float checkedHyperparameter(std::string_view name, double value) {
  const auto rounded = static_cast<float>(value);
  if (!std::isfinite(rounded))
    refuse("the hyperparameter '{}' must be finite in f32, not {}", name, value);
  // A parameter group's weight decay is named "<group>/weight_decay".
  const std::string_view kind = name.substr(name.rfind('/') + 1);
  for (const auto& [known, domain] : kDomains) {
    if (known == kind && !domain.contains(rounded))
      refuse("the hyperparameter '{}' must be {}, not {}", name, domain.description, value);
  }
  return rounded;
}

} // namespace ingot
