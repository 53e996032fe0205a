// BatchNorm and GroupNorm. Both see x as [samples, positions, channels] and sum over the positions
// first, so each pass over x runs along its channels. There are two passes forward and two
// backward.
#include "frontend/library/arguments.h"

#include <ingot/functions.h>
#include <ingot/init.h>
#include <ingot/regions.h>
#include <ingot/state.h>
#include <ingot/vision.h>

#include <algorithm>
#include <bit>

namespace ingot::nn {

namespace {

/// The variance is summed about the mean of this many positions. The mean of 1/32 of them is within
/// sqrt(32) standard deviations of the true mean, whatever the data, so the variance loses five
/// bits at most.
int64_t probedOf(int64_t positions) {
  constexpr int64_t kShare = 32;
  constexpr int64_t kLeast = 64;
  return std::min(positions,
                  std::max<int64_t>(std::bit_ceil<uint64_t>(positions / kShare), kLeast));
}

struct Normalized {
  Tensor y;
  /// [samples, 1, channels]
  Tensor mean;
  Tensor variance;
};

Normalized normalize(const Tensor& x, int64_t groups, const Tensor& gain, const Tensor& bias,
                     double epsilon) {
  // [samples, 1, channels] -> the same, each channel with its group's mean.
  const auto overGroup = [&](const Tensor& perChannel) {
    const Tensor grouped = reshape(perChannel, {x.size(0), groups, -1});
    return groups == x.size(2)
               ? perChannel
               : reshape(broadcast(mean(grouped, keep(-1)), grouped.shape()), perChannel.shape());
  };
  const auto average = [&](const Tensor& terms) { return overGroup(mean(terms, keep(1))); };

  // Both moments in one pass. Taken about a point near the mean, they do not cancel each other.
  const Tensor origin = average(slice(x, 1, 0, probedOf(x.size(1))));
  const Tensor offset = x - origin;
  const Tensor drift = average(offset);
  const Tensor variance = maximum(average(square(offset)) - square(drift), 0);
  const Tensor scale = rsqrt(variance + epsilon);
  const Tensor centred = offset - drift;
  const Tensor slope = scale * gain;

  const auto derivative = [&](const Tensor& g) {
    const Tensor dBias = sum(g, keep(1));
    const Tensor dGain = sum(g * centred, keep(1)) * scale;
    const auto share = [&](const Tensor& total) { return overGroup(total * gain) / -x.size(1); };
    const Tensor dX =
        fma(g, slope, fma(centred, share(dGain) * square(scale), share(dBias) * scale));
    return std::vector{dX, sum(dGain, {0, 1}), sum(dBias, {0, 1})};
  };
  return {withDerivative(fma(centred, slope, bias), {x, gain, bias}, derivative), origin + drift,
          variance};
}

void needChannels(const Call& call, const Tensor& x) {
  if (x.dtype() != f32 || x.rank() < 2)
    call.reject("f32 [batch, ..., channels]", describe(x));
}

} // namespace

Tensor batchNorm(const Scope& scope, const Tensor& x, const BatchNormOptions& options, Here here) {
  const Call call("batchNorm", scope, here);
  needChannels(call, x);
  call.needPositive("an epsilon", options.epsilon);
  if (const bool inRange = options.momentum >= 0 && options.momentum <= 1; !inRange)
    call.reject("a momentum in [0, 1]", fmt::format("{}", options.momentum));
  const Shape channels{x.size(-1)};
  const Tensor gain = scope.parameter("gain", channels, init::ones());
  const Tensor bias = scope.parameter("bias", channels, init::zeros());
  const Tensor runningMean = scope.state("running_mean", scope.full(channels, 0));
  const Tensor runningVariance = scope.state("running_variance", scope.full(channels, 1));
  Tensor settled = (x - runningMean) * (gain * rsqrt(runningVariance + options.epsilon)) + bias;
  if (options.frozenStatistics)
    return settled;

  const NormalizedBatch batch = normalizeBatch(x, gain, bias, options.epsilon);
  const auto follow = [&](const Tensor& running, const Tensor& own) {
    assignInSteps(running, (1 - options.momentum) * running + options.momentum * own);
  };
  const int64_t rows = elementCount(x.shape()) / x.size(-1);
  const auto count = static_cast<double>(rows);
  if (rows == 1)
    refuseInSteps(batch.output,
                  fmt::format("batchNorm cannot train on {}: one value a channel has no "
                              "variance; use a larger batch, or frozenStatistics",
                              describe(x)));
  follow(runningMean, batch.mean);
  follow(runningVariance, batch.variance * (count / std::max(count - 1, 1.0)));
  return where(scope.training(), batch.output, settled);
}

NormalizedBatch normalizeBatch(const Tensor& x, const Tensor& gain, const Tensor& bias,
                               double epsilon, Here here) {
  const Call call("normalizeBatch", here);
  needChannels(call, x);
  const Normalized batch =
      normalize(reshape(x, {1, -1, x.size(-1)}), x.size(-1), gain, bias, epsilon);
  return {reshape(batch.y, x.shape()), reshape(batch.mean, {-1}), reshape(batch.variance, {-1})};
}

Tensor groupNorm(const Scope& scope, const Tensor& x, int64_t groups,
                 const GroupNormOptions& options, Here here) {
  const Call call("groupNorm", scope, here);
  needChannels(call, x);
  call.needPositive("an epsilon", options.epsilon);
  const Shape channels{x.size(-1)};
  const Tensor gain = scope.parameter("gain", channels, init::ones());
  const Tensor bias = scope.parameter("bias", channels, init::zeros());
  return groupNorm(x, groups, gain, bias, options.epsilon);
}

Tensor groupNorm(const Tensor& x, int64_t groups, const Tensor& gain, const Tensor& bias,
                 double epsilon, Here here) {
  const Call call("groupNorm", here);
  needChannels(call, x);
  if (groups < 1 || x.size(-1) % groups != 0)
    call.reject(fmt::format("groups that divide the {} channels of {}", x.size(-1), describe(x)),
                std::to_string(groups));
  const Tensor rows = reshape(x, {x.size(0), -1, x.size(-1)});
  return reshape(normalize(rows, groups, gain, bias, epsilon).y, x.shape());
}

} // namespace ingot::nn
