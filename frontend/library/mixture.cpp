// The mixture of experts: routing, and moving tokens to the experts and back. An assignment is one
// choice of one token; the k T of them are in the order in which they queue, [choice, token].
#include "frontend/library/arguments.h"
#include "frontend/library/weighting.h"

#include <ingot/experts.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>
#include <ingot/nn.h>
#include <ingot/parallel.h>
#include <ingot/regions.h>

#include <algorithm>
#include <cmath>

namespace ingot::nn {

namespace {

constexpr double kGateVariance = 0.1;
constexpr double kJitter = 0.01;

struct Routes {
  /// [T, k] each: the chosen experts, and the weights of their results.
  Tensor expert;
  Tensor weight;
  /// [k T, 1]: the place of each assignment in its expert's queue. A dropless mixture has none.
  Tensor place;
  Tensor balancingLoss;
  Tensor load;
  Tensor meanProbability;
};

/// [T, k] -> [k T, 1]
Tensor inQueueOrder(const Tensor& x) { return reshape(transpose(x), {-1, 1}); }

void check(const Call& call, const Tensor& x, const MoeOptions& options) {
  call.needRows(x);
  call.needPositive("a number of experts", options.experts);
  if (options.topK < 1 || options.topK > options.experts)
    call.reject(fmt::format("a topK from 1 to the {} experts", options.experts),
                std::to_string(options.topK));
  call.needPositive("a capacityFactor", options.capacityFactor);
  call.needPositive("an evalCapacityFactor", options.evalCapacityFactor);
  call.needPositive("a minCapacity", options.minCapacity);
  if (!std::isfinite(options.balanceWeight) || options.balanceWeight < 0)
    call.reject("a balanceWeight of at least 0", fmt::format("{}", options.balanceWeight));
}

/// No expert is chosen twice by one token, so more room than `tokens` would change nothing.
int64_t capacityOf(int64_t tokens, double factor, const MoeOptions& options) {
  const auto all = static_cast<double>(tokens);
  const double share =
      static_cast<double>(options.topK) * factor * all / static_cast<double>(options.experts);
  const auto whole = static_cast<int64_t>(std::min(share, all));
  return std::min(std::max(whole + (whole % 2), options.minCapacity), tokens);
}

/// [T, width] -> [T, E]
Tensor probabilities(const Scope& scope, const Tensor& tokens, const MoeOptions& options) {
  const double initStd = std::sqrt(kGateVariance / static_cast<double>(tokens.size(1)));
  const Tensor logits = linear(scope, tokens, options.experts, {.bias = false, .initStd = initStd});
  keepUnsharded(scope);
  if (options.noise == GateNoise::none)
    return softmax(logits);
  const auto experts = static_cast<double>(options.experts);
  const Tensor noisy =
      options.noise == GateNoise::jitter
          ? logits * (1 - kJitter + 2 * kJitter * uniform(scope / "noise", logits.shape()))
          : logits + normal(scope / "noise", logits.shape()) * (1 / (experts * experts));
  return softmax(where(scope.training(), noisy, logits));
}

Routes route(const Scope& scope, const Tensor& tokens, const MoeOptions& options) {
  Routes routes;
  routes.weight = fp32([&] {
    const Tensor p = probabilities(scope / "gate", tokens, options);
    const auto [chosen, experts] = topK(scope, p, options.topK);
    routes.expert = experts;
    const int64_t assignments = elementCount(experts.shape());
    if (options.dropless) {
      const Tensor joins = reshape(scope.iota(options.experts), {-1, 1}) == reshape(experts, {-1});
      routes.load = sum(cast(joins, i32), 1);
    } else {
      const Tensor joins = inQueueOrder(experts) == scope.iota(options.experts);
      const Tensor queued = cumsum(scope, cast(joins, i32), 0);
      routes.place = sum(where(joins, queued - 1, 0), keep(-1));
      routes.load = reshape(slice(queued, 0, assignments - 1, assignments), {-1});
    }
    const double weight = options.balanceWeight * static_cast<double>(options.experts) /
                          static_cast<double>(assignments);
    routes.meanProbability = mean(p, 0);
    routes.balancingLoss = sum(routes.meanProbability * cast(routes.load, f32)) * weight;
    return options.renormalize ? chosen / sum(chosen, keep(-1)) : chosen;
  });
  return routes;
}

/// [T, width] -> [T, outputs]. The experts take `rows` at a time, so more capacity is more rounds.
Tensor mix(const Call& call, const Scope& scope, const Tensor& tokens, const Routes& routes,
           const StackedExperts& experts, int64_t rows, int64_t capacity) {
  const int64_t count = routes.load.size(0);
  const int64_t assignments = routes.place.size(0);
  const int64_t choices = routes.expert.size(1);
  const int64_t width = tokens.size(1);
  const int64_t rounds = ((capacity - 1) / rows) + 1;
  const int64_t slots = count * rounds * rows;

  // Each dropped assignment adds zeros to a different slot, since additions to one run serially.
  const Tensor kept = routes.place < capacity;
  const Tensor anywhere = minimum(reshape(scope.iota(assignments), {-1, 1}), slots - 1);
  const Tensor slot =
      reshape(where(kept, inQueueOrder(routes.expert) * (rounds * rows) + routes.place, anywhere),
              {choices, -1});
  const Tensor isKept = reshape(kept, {choices, -1, 1});
  const Tensor buffer =
      reshape(scatterAdd(scope.full({slots, width}, 0), slot, where(isKept, tokens, 0)),
              {count, -1, width});

  std::vector<Tensor> results;
  for (const Tensor& round : split(buffer, 1, std::vector(rounds, rows))) {
    const Tensor& result = results.emplace_back(experts(round));
    if (result.rank() != 3 || result.size(1) != rows)
      call.reject(fmt::format("an expert that gives [{},outputs]", rows),
                  toString(Shape(result.shape().begin() + 1, result.shape().end())));
  }
  const Tensor picked = take(reshape(concat(results, 1), {slots, -1}), slot);
  return sum(weighted(where(isKept, picked, 0), reshape(transpose(routes.weight), isKept.shape())),
             0);
}

/// The same as `mix` with room for all tokens, by grouped products.
Tensor mixRouted(const Call& call, const Tensor& tokens, const Routes& routes,
                 const StackedExperts& experts) {
  const Tensor results = experts.routed(tokens, routes.expert);
  if (results.rank() != 3)
    call.reject("an expert that gives [rows,outputs]",
                fmt::format("a result of rank {}", results.rank() - 1));
  return sum(weighted(results, unsqueeze(routes.weight, -1)), 1);
}

/// The same for an expert that is not row-wise, where no token's result may need another's place in
/// a queue: each expert takes every token.
Tensor mixEachToken(const Scope& scope, const Tensor& tokens, const Routes& routes,
                    const StackedExperts& experts) {
  const int64_t count = routes.load.size(0);
  const int64_t rows = tokens.size(0);
  const Tensor results = experts(broadcast(tokens, {count, rows, tokens.size(1)}));
  const Tensor isChosen = reshape(transpose(routes.expert), {-1, 1, rows, 1}) ==
                          reshape(scope.iota(count), {count, 1, 1});
  return sum(weighted(sum(where(isChosen, results, 0), 1),
                      reshape(transpose(routes.weight), {-1, rows, 1})),
             0);
}

/// [T, width] -> [T, outputs], with the capacity of training, of evaluation or of prediction.
Tensor mixByMode(const Call& call, const Scope& scope, const Tensor& tokens, const Routes& routes,
                 const StackedExperts& experts, int64_t rows, const MoeOptions& options) {
  const bool isRouted = options.dropless || experts.isRowWise();
  if (options.dropless || (isRouted && scope.isDecoding()))
    return mixRouted(call, tokens, routes, experts);
  if (scope.isDecoding())
    return mixEachToken(scope, tokens, routes, experts);
  const int64_t evalCapacity = capacityOf(tokens.size(0), options.evalCapacityFactor, options);
  const Tensor inTraining = mix(call, scope, tokens, routes, experts, rows, rows);
  const Tensor inEvaluation = mix(call, scope, tokens, routes, experts, rows, evalCapacity);
  // With room for all tokens, a token's result does not depend on what else is in the batch.
  const Tensor inPrediction = isRouted
                                  ? mixRouted(call, tokens, routes, experts)
                                  : mix(call, scope, tokens, routes, experts, rows, tokens.size(0));
  return where(scope.training(), inTraining, where(scope.predicting(), inPrediction, inEvaluation));
}

Tensor blend(const Call& call, const Scope& scope, const Tensor& tokens, const Tensor& mixed,
             const Tensor& dense) {
  if (dense.dtype() != f32 || dense.shape() != mixed.shape())
    call.reject(fmt::format("a dense branch that gives {}", describe(mixed)), describe(dense));
  const Tensor shares = softmax(linear(scope, tokens, 2));
  keepUnsharded(scope);
  return weighted(mixed, slice(shares, 1, 0, 1)) + weighted(dense, slice(shares, 1, 1, 2));
}

} // namespace

MoeResult moe(const Scope& scope, const Tensor& x, const Expert& expert, const MoeOptions& options,
              Here here) {
  const Tensor tokens = [&] {
    const Call call("moe", scope, here);
    check(call, x, options);
    return reshape(x, {-1, x.size(-1)});
  }();
  // Outside any Call, so that an error in the user's functions names its own line.
  const int64_t rows = options.dropless || scope.isDecoding()
                           ? tokens.size(0)
                           : capacityOf(tokens.size(0), options.capacityFactor, options);
  const StackedExperts experts = stackExperts(scope / PathPart("experts", here), options.experts,
                                              {rows, tokens.size(1)}, expert, here);
  const Tensor dense =
      options.dense ? options.dense(scope / PathPart("dense", here), tokens) : Tensor();

  const Call call("moe", scope, here);
  const Routes routes = route(scope, tokens, options);
  Tensor y = mixByMode(call, scope, tokens, routes, experts, rows, options);
  if (options.dense)
    y = blend(call, scope / "combine", tokens, y, dense);
  Shape shape = x.shape();
  shape.back() = y.size(1);
  return {.output = reshape(y, shape),
          .balancingLoss = routes.balancingLoss,
          .load = routes.load,
          .meanProbability = routes.meanProbability};
}

} // namespace ingot::nn
