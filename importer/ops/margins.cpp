// Losses that ask for a margin.
#include "importer/ops/reducing.h"
#include "importer/ops/table.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/losses.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>

namespace ingot::importer {

namespace {

Tensor floatsOf(const Call& c, std::string_view name) { return c.operand(name, f32).whole(); }

Results ranking(const Call& c) {
  const Tensor lead = floatsOf(c, "input1") - floatsOf(c, "input2");
  return totalOf(c, relu(c.number("margin", 0) - floatsOf(c, "target") * lead));
}

Results hingeEmbedding(const Call& c) {
  const Tensor x = floatsOf(c, "self");
  const Tensor y = floatsOf(c, "target");
  return totalOf(c, where(y != 1, relu(c.number("margin", 1) - x), 0) + where(y != -1, x, 0));
}

Results cosineEmbedding(const Call& c) {
  const Tensor a = floatsOf(c, "input1");
  const Tensor b = floatsOf(c, "input2");
  const Tensor y = floatsOf(c, "target");
  Shape shape = (unsqueeze(y, -1) * a * b).shape();
  const Tensor losses = cosineEmbeddingLoss(
      broadcast(a, shape), broadcast(b, shape), broadcast(y == 1, {shape.begin(), shape.end() - 1}),
      {.margin = c.number("margin", 0), .reduction = LossReduction::none});
  return totalOf(c, where(abs(y) == 1, losses, 0));
}

Results triplet(const Call& c) {
  const auto distance = [&](const char* from, const char* to) {
    return vectorNorm(floatsOf(c, from) - floatsOf(c, to) + c.number("eps", 1e-6), -1,
                      c.number("p", 2));
  };
  Tensor far = distance("anchor", "negative");
  if (c.flag("swap"))
    far = minimum(far, distance("positive", "negative"));
  return totalOf(c, relu(c.number("margin", 1) + distance("anchor", "positive") - far));
}

Results ofClasses(const Call& c) {
  const Tensor labels = reshape(c.tensor("target"), {-1, 1});
  const Tensor x = reshape(c.tensor("self"), {labels.size(0), -1});
  const Tensor shortfall = relu(c.number("margin", 1) - gather(x, 1, labels) + x);
  Tensor terms = where(labels == c.scope.iota(x.size(1)), 0, pow(shortfall, c.number("p", 1)));
  if (c.has("weight"))
    terms *= indexSelect(reshape(c.tensor("weight"), {-1}), 0, labels);
  return reshape(totalOf(c, mean(terms, 1)), c.shape());
}

constexpr Op kOps[] = {
    {"margin_ranking_loss", ranking},           {"hinge_embedding_loss", hingeEmbedding},
    {"cosine_embedding_loss", cosineEmbedding}, {"triplet_margin_loss", triplet},
    {"multi_margin_loss", ofClasses},
};

} // namespace

std::span<const Op> marginOps() { return kOps; }

} // namespace ingot::importer
