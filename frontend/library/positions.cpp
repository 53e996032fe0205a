// Token positions: rotary embedding, and counting inside packed documents.
#include "frontend/library/arguments.h"

#include <ingot/functions.h>
#include <ingot/nn.h>
#include <ingot/regions.h>

#include <cmath>

namespace ingot::nn {

namespace {

std::vector<float> powersOf(double base, int64_t pairs) {
  std::vector<float> frequencies(pairs);
  for (int64_t i = 0; i < pairs; ++i)
    frequencies[i] =
        static_cast<float>(std::pow(base, -static_cast<double>(i) / static_cast<double>(pairs)));
  return frequencies;
}

/// `positions` [time] or [batch, time] -> [time, 1, pairs] or [batch, time, 1, pairs]: one table
/// that broadcasts over the heads.
Tensor rotaryAngles(const Scope& scope, const Tensor& positions,
                    const std::vector<float>& frequencies, const Tensor& stretch) {
  Shape column = positions.shape();
  column.insert(column.end(), {1, 1});
  const Tensor steps = reshape(cast(positions, f32), column);
  const Tensor rates = scope.constant({std::ssize(frequencies)}, frequencies);
  if (!stretch.defined())
    return steps * rates;
  return steps * (rates * reshape(stretch, {stretch.size(0), stretch.size(1), 1, stretch.size(2)}));
}

Tensor rotate(const Tensor& x, const Tensor& cosine, const Tensor& sine) {
  const int64_t pairs = cosine.size(-1);
  const Tensor first = slice(x, -1, 0, pairs);
  const Tensor second = slice(x, -1, pairs, 2 * pairs);
  std::vector pieces = {fma(first, cosine, -(second * sine)), fma(second, cosine, first * sine)};
  if (2 * pairs < x.size(-1))
    pieces.push_back(slice(x, -1, 2 * pairs, x.size(-1)));
  return concat(pieces, -1);
}

} // namespace

Tensor rotary(const Scope& scope, const Tensor& x, const RotaryOptions& options, Here here) {
  const Call call("rotary", scope, here);
  if (x.dtype() != f32 || x.rank() != 4 || x.size(3) % 2 != 0)
    call.reject("f32 [batch, time, heads, size] with an even size", describe(x));
  call.needPositive("a base", options.base);
  const Shape shared{x.size(1)};
  const Shape perSequence{x.size(0), x.size(1)};
  const Tensor positions = options.positions.defined() ? options.positions : scope.iota(x.size(1));
  if (positions.dtype() != i32 || (positions.shape() != shared && positions.shape() != perSequence))
    call.reject(fmt::format("i32 positions {} or {}", toString(shared), toString(perSequence)),
                describe(positions));

  const int64_t size = options.size.value_or(x.size(3));
  if (size < 2 || size > x.size(3) || size % 2 != 0)
    call.reject(fmt::format("an even size from 2 to {}", x.size(3)), std::to_string(size));
  call.needPositive("a scale", options.scale);
  const int64_t pairs = size / 2;
  const Tensor& stretch = options.stretch;
  if (const Shape each{x.size(0), x.size(1), pairs};
      stretch.defined() &&
      (stretch.dtype() != f32 ||
       (stretch.shape() != each && stretch.shape() != Shape{1, x.size(1), pairs})))
    call.reject(fmt::format("an f32 stretch {}", toString(each)), describe(stretch));
  const std::vector<float> frequencies =
      options.frequencies.empty() ? powersOf(options.base, pairs) : options.frequencies;
  if (std::ssize(frequencies) != pairs)
    call.reject(fmt::format("{} frequencies", pairs), std::to_string(frequencies.size()));

  const Tensor angles = rotaryAngles(scope, positions, frequencies, stretch);
  const auto scaled = [&](const Tensor& y) { return options.scale == 1 ? y : y * options.scale; };
  const Tensor cosine = scaled(cos(angles));
  const Tensor sine = scaled(sin(angles));
  // The transpose of a rotation is the rotation back.
  return withDerivative(rotate(x, cosine, sine), {x},
                        [&](const Tensor& g) { return std::vector{rotate(g, cosine, -sine)}; });
}

Tensor positionsInDocuments(const Scope& scope, const Tensor& documents, Here here) {
  const Call call("positionsInDocuments", scope, here);
  if (documents.dtype() != i32 || documents.rank() != 2)
    call.reject("i32 [batch, time]", describe(documents));
  // Counts the earlier tokens of the same document. The [batch, time, time] comparison is fused
  // into the sum and never stored.
  const int64_t time = documents.size(1);
  const Tensor steps = scope.iota(time);
  const Tensor earlier = steps < reshape(steps, {time, 1});
  const Tensor together = reshape(documents, {-1, time, 1}) == reshape(documents, {-1, 1, time});
  return sum(cast(earlier & together, i32), -1);
}

} // namespace ingot::nn
