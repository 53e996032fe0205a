// Losses. A mean over labels is over those of a whole step, as for a model in C++.
#include "importer/ops/reducing.h"
#include "importer/ops/table.h"
#include "importer/recognize/recognize.h"

#include <ingot/functional/elementwise.h>
#include <ingot/functional/indexing.h>
#include <ingot/functional/losses.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>
#include <ingot/losses.h>

#include <numbers>

namespace ingot::importer {

namespace {

/// The loss of each element, with predictions and targets that broadcast.
Results ofElements(const Call& c, const std::function<Tensor(const Tensor&, const Tensor&)>& loss) {
  const Value& predictions = c.self();
  const Value targets = c.operand("target", f32);
  const Shape shape = pointwise(std::minus(), predictions.as(f32), targets).shape();
  const Tensor losses =
      loss(predictions.as(f32).expanded(shape).whole(), targets.expanded(shape).whole());
  return totalOf(c, c.has("weight") ? losses * c.tensor("weight") : losses);
}

Tensor huber(const Tensor& x, const Tensor& y, double delta) {
  return huberLoss(x, y, {.delta = delta, .reduction = LossReduction::none});
}

/// [batch, classes, any...] or [classes] -> [batch, any..., classes]
Value classesLast(const Value& x) { return x.rank() > 2 ? x.moved(1, -1) : x; }

/// Against a distribution over the classes.
Tensor softCrossEntropy(const Call& c) {
  const Tensor logits = classesLast(c.self()).whole();
  const double share = c.number("label_smoothing", 0);
  c.ignore("ignore_index");
  Tensor targets = classesLast(c.value("target")).whole();
  if (share > 0)
    targets = targets * (1 - share) + share / static_cast<double>(logits.size(-1));
  const Tensor terms = logSoftmax(logits) * targets;
  return totalOf(c, -sum(c.has("weight") ? terms * c.tensor("weight") : terms, -1));
}

template <bool OfLogits> Results ofLabels(const Call& c) {
  if (OfLogits && c.dtypeOf("target") == f32)
    return softCrossEntropy(c);
  const CrossEntropyOptions options{
      .ignored = static_cast<int32_t>(*c.full({}, c.number("ignore_index", -100), i32).splat()),
      .labelSmoothing = c.number("label_smoothing", 0),
      .classWeights = c.tensor("weight")};
  // A log-softmax that a model takes first is part of the same loss.
  const Call* softmax = OfLogits ? nullptr : madeBy(c.self(), "log_softmax");
  const bool takesLogits =
      OfLogits || (softmax && softmax->axis() == std::min(c.self().rank() - 1, 1));
  const Value given = classesLast(takesLogits && !OfLogits ? softmax->self() : c.self());
  const Tensor scores = straightFromHead(given).whole();
  const Tensor labels =
      reshape(c.operand("target", i32).whole(), {scores.shape().begin(), scores.shape().end() - 1});
  if (lossTotalOf(c) == LossTotal::mean)
    return takesLogits ? crossEntropy(scores, labels, options) : nllLoss(scores, labels, options);

  const Tensor counts = labels != options.ignored;
  const Tensor classes = where(counts, labels, 0);
  const Tensor& weights = options.classWeights;
  Tensor losses = takesLogits
                      ? crossEntropyPerLabel(scores, labels, options.ignored)
                      : where(counts, -squeeze(gather(scores, -1, unsqueeze(classes, -1)), -1), 0);
  if (weights.defined())
    losses *= indexSelect(weights, 0, classes);
  if (const double share = options.labelSmoothing; share > 0) {
    const Tensor terms = weights.defined() ? logSoftmax(scores) * weights : logSoftmax(scores);
    losses = (1 - share) * losses - share * where(counts, mean(terms, -1), 0);
  }
  return totalOf(c, losses);
}

Results divergence(const Call& c) {
  const bool isLog = c.flag("log_target");
  return ofElements(
      c, [&](Tensor x, Tensor y) { return isLog ? exp(y) * (y - x) : xlogy(y, y) - y * x; });
}

Results binaryOfLogits(const Call& c) {
  const BinaryLogitsOptions options{.positiveWeight = c.tensor("pos_weight"),
                                    .reduction = LossReduction::none};
  return ofElements(
      c, [&](Tensor x, Tensor y) { return binaryCrossEntropyWithLogits(x, y, options); });
}

/// The full form adds Stirling's formula for log(target!).
Results poisson(const Call& c) {
  const double epsilon = c.number("eps");
  return ofElements(c, [&](Tensor x, Tensor y) {
    const Tensor losses = c.flag("log_input") ? exp(x) - y * x : x - y * log(x + epsilon);
    const Tensor n = where(y <= 1, 1, y);
    const Tensor stirling = n * log(n) - n + 0.5 * log(2 * std::numbers::pi * n);
    return c.flag("full") ? losses + where(y <= 1, 0, stirling) : losses;
  });
}

constexpr Op kOps[] = {
    {"cross_entropy_loss", ofLabels<true>},
    {"nll_loss nll_loss_nd nll_loss2d nll_loss_forward nll_loss2d_forward", ofLabels<false>},
    {"mse_loss",
     [](const Call& c) { return ofElements(c, [](Tensor x, Tensor y) { return square(x - y); }); }},
    {"l1_loss",
     [](const Call& c) { return ofElements(c, [](Tensor x, Tensor y) { return abs(x - y); }); }},
    {"huber_loss",
     [](const Call& c) {
       return ofElements(c, [&](Tensor x, Tensor y) { return huber(x, y, c.number("delta", 1)); });
     }},
    {"smooth_l1_loss",
     [](const Call& c) {
       const double beta = c.number("beta", 1);
       return ofElements(c, [&](Tensor x, Tensor y) {
         return beta == 0 ? abs(x - y) : huber(x, y, beta) / beta;
       });
     }},
    {"binary_cross_entropy",
     [](const Call& c) {
       return ofElements(c, [](Tensor x, Tensor y) {
         return binaryCrossEntropy(x, y, {.reduction = LossReduction::none});
       });
     }},
    {"binary_cross_entropy_with_logits", binaryOfLogits},
    {"kl_div", divergence},
    {"poisson_nll_loss", poisson},
    {"soft_margin_loss",
     [](const Call& c) {
       return ofElements(c, [](Tensor x, Tensor y) { return softplus(-x * y); });
     }},
};

} // namespace

std::span<const Op> lossOps() { return kOps; }

} // namespace ingot::importer
