// Autodiff would pad each half's gradient with zeros and add them up. Here the halves are turned
// side by side, in both directions.
#include "importer/recognize/recognize.h"
#include "importer/recognize/structure.h"

#include <ingot/ops.h>
#include <ingot/regions.h>

namespace ingot::importer {

namespace {

bool isHalfOf(const Value& part, const Value& x, size_t half) {
  const Call* cut = madeBy(part, {"slice", "split"});
  if (!cut || !cut->self().is(x) || part.rank() != x.rank() || 2 * part.size(-1) != x.size(-1))
    return false;
  if (cut->name() == "split")
    return cut->results.size() == 2 && part.result == half;
  return cut->integer("step", 1) == 1 &&
         cut->integer("start", 0) == static_cast<int64_t>(half) * part.size(-1);
}

/// Whether `turned` is cat(-second half, first half) of x.
bool isTurned(const Value& turned, const Value& x) {
  const Call* cat = madeBy(turned, "cat");
  if (!cat || turned.shape() != x.shape() || cat->values("tensors").size() != 2)
    return false;
  const std::vector<Value> halves = cat->values("tensors");
  const Call* negated = madeBy(halves[0], "neg");
  return negated && isHalfOf(negated->self(), x, 1) && isHalfOf(halves[1], x, 0);
}

} // namespace

std::optional<Value> recognizeRotary(const Call& call) {
  const auto terms = operandsOf(&call);
  const auto straight = operandsOf(terms ? madeBy(terms->first, "mul") : nullptr);
  const auto turned = operandsOf(terms ? madeBy(terms->second, "mul") : nullptr);
  if (!straight || !turned || !isTurned(turned->first, straight->first))
    return std::nullopt;
  const Value& x = straight->first;
  const auto isFixed = [](const Value& table) {
    return table.origin && !table.origin->mayHaveGradient;
  };
  if (x.shape() != call.shape() || !isFixed(straight->second) || !isFixed(turned->second))
    return std::nullopt;

  const int64_t half = x.size(-1) / 2;
  const int axis = x.positionOf(-1);
  const auto halvesOf = [&](const Value& whole) {
    const Value all = whole.expanded(x.shape());
    return std::pair(all.sliced(-1, 0, half).compact(x.order()),
                     all.sliced(-1, half, 2 * half).compact(x.order()));
  };
  const std::pair<Tensor, Tensor> cosines = halvesOf(straight->second);
  const std::pair<Tensor, Tensor> sines = halvesOf(turned->second);
  const auto turn = [&](const Tensor& t, const Tensor& firstSine, const Tensor& secondSine) {
    const Tensor first = slice(t, axis, 0, half);
    const Tensor second = slice(t, axis, half, 2 * half);
    return concat({fma(first, cosines.first, -(second * firstSine)),
                   fma(second, cosines.second, first * secondSine)},
                  axis);
  };
  const Tensor whole = x.whole(x.order());
  const auto back = [&](const Tensor& g) {
    return std::vector{turn(g, -sines.second, -sines.first)};
  };
  return Value(withDerivative(turn(whole, sines.first, sines.second), {whole}, back), x.order());
}

} // namespace ingot::importer
