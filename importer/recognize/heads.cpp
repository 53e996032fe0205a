#include "importer/recognize/heads.h"

#include "importer/calls/ranges.h"
#include "importer/recognize/structure.h"

#include <ingot/checks.h>
#include <ingot/functional/shapes.h>

#include <cmath>
#include <numeric>

namespace ingot::importer {

namespace {

const Order kHeadsInside = {0, 2, 1, 3};

bool swapsLastTwo(const Value& x) {
  const Call* call = madeBy(x, {"permute", "mT"});
  if (!call || call->name() == "mT")
    return call != nullptr;
  Order swapped = naturalOrder(x.rank());
  std::swap(swapped.end()[-1], swapped.end()[-2]);
  return permutationOf(*call) == swapped;
}

/// Queries, keys or values, as they were before the model scaled them or repeated their heads.
struct Heads {
  Heads(Value given, bool isTransposed, bool takesScale, const Shape& scores)
      : x(std::move(given)) {
    for (int depth = 0; depth < kDeepestSearch; ++depth) {
      x = matricesBehind(x);
      if (const auto scaled = takesScale ? scaledIn(x) : std::nullopt) {
        x = scaled->inner;
        scale *= scaled->factor;
      } else if (swapsLastTwo(x)) {
        x = x.origin->self();
        isTransposed = !isTransposed;
      } else {
        break;
      }
    }
    const auto repeats = [&](const Value& once) {
      return scores[0] * scores[1] / (elementCount(once.shape()) / once.size(-1) / once.size(-2));
    };
    Value once = x;
    if (const Call* repeated = x.rank() > 2 ? madeBy(x, "repeat_interleave") : nullptr)
      once = repeated->has("dim") && repeated->axis() == x.rank() - 3 ? repeated->self() : x;
    else if (x.rank() > 2 && x.repeats(-3))
      once = x.sliced(-3, 0, 1);
    x = scores[1] % repeats(once) == 0 ? once : x;
    x = isTransposed ? x.transposed() : x;
    count = scores[1] / repeats(x);
    x = x.reshaped({scores[0], count, x.size(-2), x.size(-1)});
  }

  /// [batch, time, heads, size]
  Tensor withHeads(int64_t heads) const {
    const Tensor own = x.whole(kHeadsInside);
    return heads == count ? own : repeatInterleave(own, heads / count, 2);
  }

  Value x;
  int64_t count = 0;
  double scale = 1;
};

} // namespace

std::optional<Value> attend(const Call& call, const Attention& a) {
  std::optional<Masks> masks = masksOf(call, a.changes, a.scores, a.isCausal);
  if (!masks)
    return std::nullopt;
  const Heads queries(a.queries, false, true, a.scores);
  const Heads keys(a.keys, a.hasTransposedKeys, true, a.scores);
  const Heads values(a.values, false, false, a.scores);
  AttentionOptions& options = masks->options;
  options.scale = a.scale * queries.scale * keys.scale;
  options.softcap = a.softcap;
  options.dropout = a.dropout;
  Tensor q = queries.withHeads(a.scores[1]);
  for (const Tensor& holds : masks->assumptions)
    q = checked(
        q, holds,
        "a buffer that masks this attention has changed since the export; export the module again");
  if (masks->blindQueries.defined())
    q = where(masks->blindQueries.compact(kHeadsInside), 0, q);
  if (!(*options.scale > 0)) {
    q = q * *options.scale;
    options.scale = 1;
  }
  if (a.dropout > 0)
    call.training();
  const int64_t shared = std::lcm(keys.count, values.count);
  return Value(
      attention(call.randomScope(), q, keys.withHeads(shared), values.withHeads(shared), options),
      kHeadsInside);
}

Value matricesBehind(const Value& x) {
  Value first = x;
  for (Value source = reshapedFrom(x); source.defined(); source = reshapedFrom(source))
    if (source.rank() >= 2 && source.size(-1) == x.size(-1) && source.size(-2) == x.size(-2))
      first = source;
  return first;
}

Shape foldedScores(const Shape& scores, const Value& queries) {
  const int64_t matrices = elementCount({scores.begin(), scores.end() - 2});
  int64_t heads = scores.size() > 3 ? scores.end()[-3] : 1;
  // Batch and heads are one axis. Take the split that moves no element.
  if (const Value source = matricesBehind(queries); scores.size() == 3 && source.rank() >= 3)
    if (source.positionOf(-3) > source.positionOf(-2) && matrices % source.size(-3) == 0)
      heads = source.size(-3);
  return {matrices / heads, heads, scores.end()[-2], scores.back()};
}

} // namespace ingot::importer
