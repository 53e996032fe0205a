// The update rules use only + - * /, fma and sqrt, which every target rounds correctly, so an
// update has the same bits wherever it runs. Scalars are combined before they meet a tensor.
#include <fmt/core.h>
#include <ingot/error.h>
#include <ingot/functions.h>
#include <ingot/optimizer.h>

#include <cmath>

namespace ingot {
namespace {

// Hyperparameters are stored as f32, so the checks look at the rounded values.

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

bool decays(const Update& update, bool decayVectors) {
  return decayVectors || update.weight.rank() >= 2;
}

/// Moves the running average in `state` towards `sample`, and returns its new value.
Tensor advanceAverage(Update& update, const Tensor& state, const Tensor& beta,
                      const Operand& sample) {
  Tensor next = fma(beta, state, (1 - beta) * sample);
  update.assign(state, next);
  return next;
}

Tensor sgdRule(const SGD& sgd, Update& update) {
  Tensor direction = update.gradient;
  if (decays(update, sgd.decayVectors))
    direction = fma(update.weightDecay, update.weight, direction);
  if (sgd.momentum > 0) {
    const Tensor velocity = update.state("velocity");
    direction = fma(update.hyperparameter("momentum", sgd.momentum), velocity, direction);
    update.assign(velocity, direction);
  }
  return fma(-update.rate, direction, update.weight);
}

Tensor adamWRule(const AdamW& adam, Update& update) {
  const Tensor beta1 = update.hyperparameter("beta1", adam.beta1);
  const Tensor beta2 = update.hyperparameter("beta2", adam.beta2);
  const Tensor epsilon = update.hyperparameter("epsilon", adam.epsilon);

  const Tensor& g = update.gradient;
  const Tensor moment1 = advanceAverage(update, update.state("moment1"), beta1, g);
  const Tensor moment2 = advanceAverage(update, update.state("moment2"), beta2, square(g));
  // The running average of 1 is the bias correction 1 - beta^t, with no power to compute, and it
  // stays right when a beta changes during the run.
  const Tensor correction1 = advanceAverage(update, update.sharedState("correction1"), beta1, 1);
  const Tensor correction2 = advanceAverage(update, update.sharedState("correction2"), beta2, 1);

  Tensor weight = update.weight;
  if (decays(update, adam.decayVectors))
    weight *= 1 - update.rate * update.weightDecay;
  const Tensor direction = moment1 / fma(sqrt(moment2), rsqrt(correction2), epsilon);
  return fma(-update.rate / correction1, direction, weight);
}

/// Checks and copies what all optimizers have. `name` is for messages.
template <class Options>
Optimizer optimizerOf(std::string_view name, const Options& options,
                      Tensor (*rule)(const Options&, Update&)) {
  checkNotNegative(fmt::format("{}'s learning rate", name), options.rate);
  checkNotNegative(fmt::format("{}'s weight decay", name), options.weightDecay);
  checkNotNegative(fmt::format("{}'s clip", name), options.clip);
  return {std::bind_front(rule, options), options.rate, options.weightDecay, options.clip,
          /*staysFinite=*/true};
}

} // namespace

SGD::operator Optimizer() const {
  checkDecayFactor("SGD's momentum", momentum);
  return optimizerOf("SGD", *this, sgdRule);
}

AdamW::operator Optimizer() const {
  checkDecayFactor("AdamW's beta1", beta1);
  checkDecayFactor("AdamW's beta2", beta2);
  checkPositive("AdamW's epsilon", epsilon);
  return optimizerOf("AdamW", *this, adamWRule);
}

} // namespace ingot
