// Dropout and random draws. They have PyTorch's distributions and Ingot's own numbers.
#include "importer/ops/table.h"

#include <ingot/functional/activations.h>
#include <ingot/functional/order.h>
#include <ingot/functional/random.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>
#include <ingot/regions.h>

#include <cmath>

namespace ingot::importer {

namespace {

/// What SELU's dropout gives, which keeps a mean of 0 and a variance of 1.
Tensor saturated(const Tensor& x, const Tensor& kept, double probability) {
  constexpr double kSaturation = 1.7580993408473766;
  const double variance = ((kSaturation * kSaturation * probability) + 1) * (1 - probability);
  const double scale = probability < 1 ? 1 / std::sqrt(variance) : 0;
  return (where(kept, x, -kSaturation) + (kSaturation * probability)) * scale;
}

/// With one draw for each position of the first `axes` axes.
Results dropped(const Call& c, int axes, bool saturates = false) {
  const double probability = c.flag("train", true) ? c.number("p") : 0;
  c.ignore("p");
  const Value& x = c.self();
  if (probability == 0)
    return {x, c.full(x.shape(), 1, boolean)};
  Shape drawn;
  for (const int axis : x.order())
    drawn.push_back(axis < axes ? x.size(axis) : 1);
  const Tensor whole = x.whole(x.order());
  const Tensor kept = uniform(c.randomScope(), drawn) >= probability;
  const double scale = probability < 1 ? 1 / (1 - probability) : 0;
  const Tensor y = saturates ? saturated(whole, kept, probability) : where(kept, whole * scale, 0);
  return {Value(where(c.training(), y, whole), x.order()),
          Value(kept | !c.training(), x.order()).expanded(x.shape())};
}

Value operandOr(const Call& c, std::string_view name, double otherwise) {
  return c.has(name) ? c.operand(name, f32) : c.full({}, otherwise, f32);
}

/// The shape is all that these take of "self".
Scope drawing(const Call& c) {
  c.ignore("self");
  return c.randomScope();
}

Results uniformly(const Call& c) {
  const double low = c.number("from", 0);
  return uniform(drawing(c), c.shape()) * (c.number("to", 1) - low) + low;
}

/// PyTorch gives the mean and the deviation no gradient.
Results normally(const Call& c) {
  return pointwise(
      [](Tensor z, Tensor mean, Tensor deviation) { return stopGradient(z * deviation + mean); },
      Value(normal(drawing(c), c.shape())), operandOr(c, "mean", 0), operandOr(c, "std", 1));
}

Results wholeNumbers(const Call& c) {
  return randint(drawing(c), c.shape(), c.integer("low", 0), c.integer("high"));
}

/// The in-place form's default is a half, and the other takes "self" as its probabilities.
Results coins(const Call& c) {
  const Value probabilities = c.has("p") || c.isInPlace ? operandOr(c, "p", 0.5) : c.self();
  return bernoulli(drawing(c), probabilities.expanded(c.shape()).whole());
}

/// The k greatest of the perturbed logits are a draw without replacement.
Results classes(const Call& c) {
  const int64_t count = c.integer("num_samples");
  const Tensor logits = log(c.tensor("self"));
  if (!c.flag("replacement"))
    return topK(logits + gumbel(c.randomScope(), logits.shape()), count).indices;
  Shape shape = c.shape();
  shape.push_back(logits.size(-1));
  return categorical(c.randomScope(), broadcast(unsqueeze(logits, -2), shape));
}

/// In training each slope is drawn, and else it is their mean.
Results randomlyLeaky(const Call& c) {
  const double low = c.number("lower", 1.0 / 8);
  const double high = c.number("upper", 1.0 / 3);
  Tensor share = c.scope.full({}, 0.5);
  if (c.flag("training"))
    share = where(c.training(), uniform(c.randomScope(), c.shape()), share);
  return leakyRelu(c.tensor("self"), low + (high - low) * share);
}

constexpr Op kOps[] = {
    {"dropout", [](const Call& c) { return dropped(c, c.self().rank()); }, Kind::conversion},
    {"native_dropout", [](const Call& c) { return dropped(c, c.self().rank()); }},
    {"feature_dropout", [](const Call& c) { return dropped(c, 2); }, Kind::conversion},
    {"rand rand_like uniform", uniformly, Kind::random},
    {"randn randn_like normal normal_functional", normally, Kind::random},
    {"randint randint_like", wholeNumbers, Kind::random},
    {"bernoulli", coins, Kind::random},
    {"multinomial", classes, Kind::random},
    {"randperm", [](const Call& c) -> Results { return randperm(drawing(c), c.integer("n")); },
     Kind::random},
    {"exponential",
     [](const Call& c) -> Results {
       return exponential(drawing(c), c.shape()) / c.number("lambd", 1);
     },
     Kind::random},
    {"alpha_dropout", [](const Call& c) { return dropped(c, c.self().rank(), true); },
     Kind::conversion},
    {"feature_alpha_dropout", [](const Call& c) { return dropped(c, 2, true); }, Kind::conversion},
    {"rrelu", randomlyLeaky},
    {"log_normal",
     [](const Call& c) -> Results {
       return exp(normal(drawing(c), c.shape()) * c.number("std", 2) + c.number("mean", 1));
     },
     Kind::random},
};

} // namespace

std::span<const Op> randomOps() { return kOps; }

} // namespace ingot::importer
