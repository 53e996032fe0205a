// What the library's optimizers share.
#pragma once

#include <ingot/optimizer.h>

namespace ingot::inline library {

// Hyperparameters are stored as f32, so the checks look at the rounded values.

void checkNotNegative(std::string_view field, double value);
void checkPositive(std::string_view field, double value);
void checkDecayFactor(std::string_view field, double value);

/// Checks and copies what all optimizers have. `name` is for messages.
template <class Options>
Optimizer optimizerOf(const std::string& name, const Options& options,
                      std::function<Tensor(Update&)> rule) {
  checkNotNegative(name + "'s learning rate", options.rate);
  checkNotNegative(name + "'s weight decay", options.weightDecay);
  checkNotNegative(name + "'s clip", options.clip);
  return {std::move(rule), options.rate, options.weightDecay, options.clip, /*staysFinite=*/true};
}

} // namespace ingot::inline library
