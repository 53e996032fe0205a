#include "frontend/library/functional/filter.h"

#include "frontend/library/functional/position_table.h"

#include <ingot/functional/indexing.h>
#include <ingot/regions.h>

#include <algorithm>

namespace ingot::inline library {

namespace {

int64_t mostTaps(const std::vector<Taps>& all) {
  int64_t most = 1;
  for (const Taps& taps : all)
    most = std::max(most, std::ssize(taps));
  return most;
}

/// Shorter lists of taps are filled up with weights of zero.
Tensor applied(const Tensor& x, int axis, const std::vector<Taps>& all) {
  const int64_t most = mostTaps(all);
  const auto tapAt = [&](int64_t i) {
    const Taps& taps = all[i / most];
    return i % most < std::ssize(taps) ? taps[i % most]
                                       : Tap{taps.empty() ? 0 : taps.back().position, 0};
  };
  const Shape shape = {std::ssize(all), most};
  const Tensor positions = positionTable(x, shape, [&](int64_t i) { return tapAt(i).position; });
  std::vector<float> weights(elementCount(shape));
  for (int64_t i = 0; i < std::ssize(weights); ++i)
    weights[i] = static_cast<float>(tapAt(i).weight);
  if (most == 1 && std::ranges::count(weights, 1) == std::ssize(weights))
    return indexSelect(x, axis, reshape(positions, {-1}));
  return indexSum(x, axis, positions, scopeOf(x).constant(shape, weights));
}

} // namespace

Tensor filtered(const Tensor& x, int axis, int64_t size,
                const std::function<Taps(int64_t)>& tapsOf) {
  const int64_t length = x.size(axis);
  std::vector<Taps> forward(size);
  std::vector<Taps> backward(length);
  for (int64_t i = 0; i < size; ++i)
    for (auto [position, weight] : tapsOf(i)) {
      position = std::clamp<int64_t>(position, 0, length - 1);
      if (weight == 0)
        continue;
      if (!forward[i].empty() && forward[i].back().position == position) {
        forward[i].back().weight = backward[position].back().weight += weight;
        continue;
      }
      forward[i].push_back({position, weight});
      backward[position].push_back({i, weight});
    }
  Tensor y = applied(x, axis, forward);
  // The transposed filter is quicker than the scatter that autodiff gives, unless a few positions
  // have far more taps than the rest.
  if (x.dtype() != f32 || length * (mostTaps(backward) - 1) > 4 * size * mostTaps(forward))
    return y;
  return withDerivative(y, {x},
                        [&](const Tensor& g) { return std::vector{applied(g, axis, backward)}; });
}

} // namespace ingot::inline library
