// scaled_dot_product_attention
#include "importer/ops/table.h"
#include "importer/recognize/heads.h"

#include <ingot/functional/shapes.h>

#include <cmath>
#include <limits>

namespace ingot::importer {

namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// With the result's leading axes, but for heads that are grouped.
Value operandOf(const Call& c, std::string_view name) {
  const Value& x = c.value(name);
  if (x.rank() < 2 || x.rank() > std::ssize(c.shape()))
    fail("attention needs matrices, not {}", toString(x.shape()));
  Shape shape = c.shape();
  const int own = c.flag("enable_gqa") && x.rank() > 2 ? 3 : 2;
  std::copy(x.shape().end() - own, x.shape().end(), shape.end() - own);
  return x.expanded(shape);
}

Results attended(const Call& c) {
  Attention attention{.queries = operandOf(c, "query"),
                      .keys = operandOf(c, "key"),
                      .values = operandOf(c, "value"),
                      .dropout = c.number("dropout_p", 0)};
  attention.scale = c.number("scale", 1 / std::sqrt(attention.queries.size(-1)));
  Shape stage = c.shape();
  stage.back() = attention.keys.size(-2);
  attention.scores = foldedScores(stage, attention.queries);
  if (stage.size() == 3 && c.flag("enable_gqa"))
    attention.scores = {1, stage[0], stage[1], stage[2]};
  if (c.has("attn_mask"))
    attention.changes.push_back(
        {c.value("attn_mask"), stage,
         c.dtypeOf("attn_mask") == boolean ? std::optional(kHidden) : std::nullopt});
  const int64_t queries = stage.end()[-2];
  attention.isCausal = c.flag("is_causal") && queries == stage.back();
  if (c.flag("is_causal") && !attention.isCausal)
    attention.changes.push_back(
        {c.scope.iota(stage.back()) <= unsqueeze(c.scope.iota(queries), 1), stage, kHidden});
  // Only a finite fill that replaces scores can stand in the way.
  return attend(c, attention)->reshaped(c.shape());
}

constexpr Op kOps[] = {{"scaled_dot_product_attention", attended}};

} // namespace

std::span<const Op> attentionOps() { return kOps; }

} // namespace ingot::importer
