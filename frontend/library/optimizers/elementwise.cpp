// SGD and AdamW. They use only + - * /, fma and sqrt, which every target rounds correctly, so an
// update has the same bits wherever it runs. Scalars are combined before they meet a tensor.
#include "frontend/library/optimizers/rules.h"

#include <ingot/functions.h>

namespace ingot {
namespace {

bool decays(const Update& update, bool decayVectors) {
  return decayVectors || update.weight.rank() >= 2;
}

/// `next` in the rows that are `active`, if that is given.
Tensor onlyIn(const Tensor& active, const Tensor& next, const Tensor& old) {
  return active.defined() ? where(active, next, old) : next;
}

/// Moves the running average in `state` towards `sample`, and returns its new value.
Tensor advanceAverage(Update& update, const Tensor& state, const Tensor& beta,
                      const Operand& sample, const Tensor& active = {}) {
  Tensor next = fma(beta, state, (1 - beta) * sample);
  update.assign(state, onlyIn(active, next, state));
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
  Tensor active;
  if (adam.lazy && update.use == WeightUse::table && g.rank() > 0) {
    Shape rows(g.rank(), 1);
    rows.front() = g.size(0);
    active = reshape(sum(reshape(abs(g), {g.size(0), -1}), keep(1)), rows) > 0;
  }
  const Tensor moment1 = advanceAverage(update, update.state("moment1"), beta1, g, active);
  const Tensor moment2 = advanceAverage(update, update.state("moment2"), beta2, square(g), active);
  // The running average of 1 is the bias correction 1 - beta^t, with no power to compute, and it
  // stays right when a beta changes during the run.
  const Tensor correction1 = advanceAverage(update, update.sharedState("correction1"), beta1, 1);
  const Tensor correction2 = advanceAverage(update, update.sharedState("correction2"), beta2, 1);

  Tensor weight = update.weight;
  if (decays(update, adam.decayVectors))
    weight *= 1 - update.rate * update.weightDecay;
  // SparseAdam adds its epsilon before the bias correction.
  const Tensor floor = active.defined() ? epsilon * rsqrt(correction2) : epsilon;
  const Tensor direction = moment1 / fma(sqrt(moment2), rsqrt(correction2), floor);
  return onlyIn(active, fma(-update.rate / correction1, direction, weight), update.weight);
}

} // namespace

SGD::operator Optimizer() const {
  checkDecayFactor("SGD's momentum", momentum);
  return optimizerOf("SGD", *this, std::bind_front(sgdRule, *this));
}

AdamW::operator Optimizer() const {
  checkDecayFactor("AdamW's beta1", beta1);
  checkDecayFactor("AdamW's beta2", beta2);
  checkPositive("AdamW's epsilon", epsilon);
  return optimizerOf("AdamW", *this, std::bind_front(adamWRule, *this));
}

} // namespace ingot
