#include "importer/recognize/recognize.h"
#include "importer/recognize/structure.h"

#include <ingot/nn.h>

namespace ingot::importer {

namespace {

/// What x is this power of, or no value.
Value baseOf(const Value& x, double exponent) {
  if (const Call* power = madeBy(x, "pow"))
    return power->isTensor("self") && power->splat("exponent") == exponent ? power->self()
                                                                           : Value();
  if (const Call* inverse = exponent < 0 ? madeBy(x, "reciprocal") : nullptr)
    return baseOf(inverse->self(), -exponent);
  if (const auto product = operandsOf(exponent == 2 ? madeBy(x, "mul") : nullptr))
    return areAlike(product->first, product->second) ? product->first : Value();
  const Call* named = madeBy(x, exponent == 2 ? "square" : (exponent > 0 ? "sqrt" : "rsqrt"));
  return named ? named->self() : Value();
}

/// z, if x is z less its mean along `axis`.
Value uncentred(const Value& x, int axis) {
  const auto difference = operandsOf(madeBy(x, "sub"));
  const Call* mean = difference ? madeBy(difference->second, "mean") : nullptr;
  return keptAxisOf(mean) == axis && mean->self().is(difference->first) ? difference->first
                                                                        : Value();
}

/// x / sqrt(`radicand`)
std::optional<Value> normalized(const Value& x, const Value& radicand) {
  const Call* sum = madeBy(radicand, "add");
  const auto terms = operandsOf(sum);
  const double epsilon = terms ? sum->splat("other").value_or(0) : 0;
  const Call* moment = epsilon > 0 ? madeBy(terms->first, {"mean", "var"}) : nullptr;
  const std::optional<int> axis = keptAxisOf(moment);
  if (!axis || x.rank() != radicand.rank())
    return std::nullopt;
  const Value source = uncentred(x, *axis);
  const bool isOwn =
      moment->name() == "mean"
          ? areAlike(baseOf(moment->self(), 2), x)
          : terms->first.result == 0 && moment->self().is(source) &&
                moment->number("correction", moment->flag("unbiased", true) ? 1 : 0) == 0;
  if (!isOwn)
    return std::nullopt;
  Order order = x.order();
  std::erase(order, *axis);
  order.push_back(*axis);
  return Value(source.defined() ? nn::layerNorm(source.whole(order), {}, {}, epsilon)
                                : nn::rmsNorm(x.whole(order), {}, epsilon),
               order);
}

} // namespace

std::optional<Value> recognizeNorm(const Call& call) {
  const auto operands = operandsOf(&call);
  if (!operands)
    return std::nullopt;
  const auto& [a, b] = *operands;
  std::optional<Value> norm = normalized(a, baseOf(b, call.name() == "div" ? 0.5 : -0.5));
  if (!norm && call.name() == "mul")
    norm = normalized(b, baseOf(a, -0.5));
  return norm && norm->shape() == call.shape() ? norm : std::nullopt;
}

} // namespace ingot::importer
