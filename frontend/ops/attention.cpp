#include "frontend/graph/op_site.h"

#include <ingot/ops.h>

#include <cmath>

namespace ingot {

using detail::OpSite;

namespace {

/// The user's mask and the documents' as one, or null. `scores` is [batch, heads, queries, keys].
mlir::Value maskOf(OpSite& site, const AttentionOptions& options, llvm::ArrayRef<int64_t> scores) {
  ir::Builder& b = site.builder();
  mlir::Value mask;
  if (options.mask.defined())
    mask = site.broadcast(site.use(options.mask, "a mask", {boolean}), scores, "the mask ");
  if (!options.documents.defined())
    return mask;

  const mlir::Value documents = site.use(options.documents, "documents", {i32});
  const int64_t batch = scores[0];
  const int64_t time = scores[2];
  if (time != scores[3] || options.documents.shape() != Shape{batch, time})
    site.fail("cannot match the documents {} with {} sequences of {} queries and {} keys",
              toString(options.documents.shape()), batch, time, scores[3]);
  const mlir::Value ofQuery = b.broadcast(b.reshape(documents, {batch, 1, time, 1}), scores);
  const mlir::Value same =
      b.compare(ir::Comparison::eq, ofQuery, b.reshape(documents, {batch, 1, 1, time}));
  return mask ? b.apply<ir::AndOp>(mask, same) : same;
}

} // namespace

Tensor attention(const Scope& scope, const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options, Here here) {
  OpSite site(here, scope);
  ir::Builder& b = site.builder();
  const mlir::Value queries = site.use(q, "queries", {f32});
  const mlir::Value keys = site.use(k, "keys", {f32});
  const mlir::Value values = site.use(v, "values", {f32});
  if (q.rank() != 4 || k.rank() != 4 || v.rank() != 4)
    site.fail("attention needs [batch, time, heads, size], not {}, {} and {}", toString(q.shape()),
              toString(k.shape()), toString(v.shape()));
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.size(3))));
  if (!std::isfinite(scale))
    site.fail("attention needs a finite scale, not {}", scale);

  const ir::Dims scores = {q.size(0), q.size(2), q.size(1), k.size(1)};
  site.checkShape(scores);
  const mlir::Value mask = maskOf(site, options, scores);
  mlir::Value bias;
  if (options.bias.defined())
    bias = site.broadcast(site.use(options.bias, "a bias", {f32}), scores, "the bias ");

  mlir::Value past;
  if (options.past.defined())
    past = site.broadcast(site.use(options.past, "a past", {i32}), {q.size(0)}, "the past ");

  const mlir::Type perQuery = site.typeOf({q.size(0), q.size(2), q.size(1)}, f32);
  auto attend = [&](double dropout, std::pair<mlir::Value, mlir::Value> key) {
    auto op = b.make<ir::AttentionOp>(
        site.typeOf({q.size(0), q.size(1), q.size(2), v.size(3)}, f32), perQuery, perQuery,
        mlir::Type(), queries, keys, values, bias, mask, key.first, key.second, mlir::Value(), past,
        llvm::APFloat(static_cast<float>(scale)), options.causal,
        llvm::APFloat(static_cast<float>(dropout)));
    // A window that hides nothing must not keep a library's kernel out.
    if (options.window != 0 && (options.window < k.size(1) || q.size(1) != k.size(1) || past))
      op.setWindow(options.window);
    if (options.softcap != 0)
      op.setSoftcap(static_cast<float>(options.softcap));
    site.verify(op);
    return op.getOut();
  };
  const mlir::Value plain = attend(0, {});
  if (options.dropout == 0)
    return site.finish(plain);
  const mlir::Value dropped = attend(options.dropout, site.randomKey(scope));
  return site.finish(b.select(site.graph().training, dropped, plain));
}

} // namespace ingot
