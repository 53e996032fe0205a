// Muon, with the roundings of torch.optim.Muon.
#include "frontend/library/optimizers/rules.h"

#include <fmt/core.h>
#include <ingot/error.h>
#include <ingot/functions.h>

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

/// The quintic a x + b x^3 + c x^5, whose iteration takes every singular value to near 1.
constexpr double kLinear = 3.4445;
constexpr double kCubic = -4.7750;
constexpr double kQuintic = 2.0315;
constexpr double kLeastNorm = 1e-7;
constexpr int kMostIterations = 99;

/// The Newton-Schulz iteration: roughly U V^T, for the matrix U S V^T.
Tensor orthogonalized(const Muon& muon, Update& update, const Tensor& matrix) {
  const auto rounded = [&](const Tensor& x) { return update.rounded(x, muon.precision); };
  const auto product = [&](const Tensor& a, const Tensor& b) {
    return update.product(a, b, muon.precision);
  };
  Tensor x = rounded(matrix);
  x = rounded(x / maximum(rounded(sqrt(sum(square(x)))), kLeastNorm));
  // The Gram matrix is that of the shorter side. It is symmetric, so nothing is stored transposed.
  const bool isTall = x.size(0) > x.size(1);
  for (int i = 0; i < muon.iterations; ++i) {
    const Tensor gram = rounded(isTall ? product(transpose(x), x) : product(x, transpose(x)));
    const Tensor factor = rounded((kCubic * gram) + (kQuintic * product(gram, gram)));
    x = rounded((kLinear * x) + (isTall ? product(x, factor) : product(factor, x)));
  }
  return x;
}

double scaleOf(MuonScale scale, int64_t outputs, int64_t inputs) {
  if (scale == MuonScale::matchAdamW)
    return 0.2 * std::sqrt(static_cast<double>(std::max(outputs, inputs)));
  return std::sqrt(std::max(1.0, static_cast<double>(outputs) / static_cast<double>(inputs)));
}

/// The weight's change for a rate of 1.
Tensor directionOf(const Muon& muon, Update& update, const Tensor& momentum) {
  if (update.use == WeightUse::kernel) {
    const int64_t outputs = momentum.size(update.hasOutputsFirst ? 0 : -1);
    const int64_t inputs = elementCount(momentum.shape()) / outputs;
    const Shape shape = update.hasOutputsFirst ? Shape{outputs, inputs} : Shape{inputs, outputs};
    const Tensor matrix = orthogonalized(muon, update, reshape(momentum, shape));
    return reshape(matrix * scaleOf(muon.scale, outputs, inputs), momentum.shape());
  }
  std::vector<Tensor> parts = split(momentum, 0, update.segments);
  for (Tensor& part : parts)
    part = orthogonalized(muon, update, part) * scaleOf(muon.scale, part.size(0), part.size(1));
  return concat(parts, 0);
}

bool takesMuon(const Muon& muon, const Update& update) {
  const bool isMatrix =
      update.use == WeightUse::kernel ? update.weight.rank() > 2 : update.weight.rank() == 2;
  if (muon.takes)
    return isMatrix && muon.takes(update);
  return isMatrix && (update.use == WeightUse::matrix || update.use == WeightUse::kernel);
}

Tensor muonRule(const Muon& muon, const Optimizer& adamW, Update& update) {
  const Tensor beta = update.hyperparameter("momentum", muon.momentum);
  if (!takesMuon(muon, update)) {
    update.rate *= muon.adamWRateScale;
    return adamW.rule(update);
  }
  const Tensor fresh = (1 - beta) * update.gradient;
  const Tensor old = update.state("momentum");
  const Tensor momentum = fma(beta, old, fresh);
  update.assign(old, momentum);
  const Tensor direction =
      directionOf(muon, update, muon.nesterov ? fma(beta, momentum, fresh) : momentum);
  return fma(-update.rate, direction, update.weight * (1 - update.rate * update.weightDecay));
}

} // namespace

Muon::operator Optimizer() const {
  checkDecayFactor("Muon's momentum", momentum);
  checkNotNegative("Muon's scale of AdamW's rate", adamWRateScale);
  if (iterations < 1 || iterations > kMostIterations)
    throw InputError(
        fmt::format("Muon takes 1 to {} iterations, not {}", kMostIterations, iterations));
  if (precision != bf16 && precision != f32)
    throw InputError(fmt::format("Muon iterates in bf16 or f32, not {}", toString(precision)));
  const Optimizer adamW = AdamW{.beta1 = beta1,
                                .beta2 = beta2,
                                .epsilon = epsilon,
                                .decayVectors = decayVectors,
                                .lazy = lazy};
  return optimizerOf("Muon", *this, std::bind_front(muonRule, *this, adamW));
}

} // namespace ingot
