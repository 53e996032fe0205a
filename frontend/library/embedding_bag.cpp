#include "frontend/library/arguments.h"
#include "frontend/library/weighting.h"

#include <ingot/embedding_bag.h>
#include <ingot/functions.h>
#include <ingot/nn.h>

namespace ingot::nn {

Tensor embeddingBag(const Scope& scope, const Tensor& ids, int64_t rows, int64_t width,
                    const EmbeddingBagOptions& options, Here here) {
  const Call call("embeddingBag", scope, here);
  if (ids.dtype() != i32 || ids.rank() == 0)
    call.reject("i32 ids [..., bag]", describe(ids));
  call.needPositive("rows", rows);
  call.needPositive("a width", width);
  const Tensor& weights = options.weights;
  if (weights.defined() && options.mode != BagMode::sum)
    call.reject("BagMode::sum for its weights", "BagMode::mean");
  if (weights.defined() && (weights.dtype() != f32 || weights.shape() != ids.shape()))
    call.reject(fmt::format("f32 weights {}", toString(ids.shape())), describe(weights));

  const Tensor present =
      options.padding ? ids != *options.padding : scope.full(ids.shape(), 1, boolean);
  Shape column = ids.shape();
  column.push_back(1);
  // [..., bag, width]
  Tensor terms = embedding(scope, where(present, ids, 0), rows, width, {options.initStd});
  if (weights.defined())
    terms = weighted(terms, reshape(where(present, weights, 0), column));
  Tensor total = sum(where(reshape(present, column), terms, 0), -2);
  if (options.mode == BagMode::sum)
    return total;
  return total / maximum(sum(cast(present, f32), keep(-1)), 1);
}

} // namespace ingot::nn
