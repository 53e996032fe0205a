#include "models/family/family.h"

#include <algorithm>
#include <bit>

namespace ingot::models {

Tensor Inputs::add(std::string_view name, DType dtype, const Shape& shape) {
  declared.push_back({std::string(name), dtype, shape});
  return graph_.input(name, dtype, shape);
}

Tensor Inputs::reals(std::string_view name, const Shape& shape, InputRange range) {
  ranges.emplace(name, range);
  return add(name, f32, shape);
}

Tensor Inputs::integers(std::string_view name, const Shape& shape, int64_t limit, int64_t least) {
  ranges.emplace(name, InputRange{static_cast<double>(least), static_cast<double>(limit)});
  return add(name, i32, shape);
}

Inputs::Text Inputs::text(int64_t batch, int64_t seq, int64_t vocab) {
  if (ids_.defined())
    return {ids_, ids_, Tensor()};
  const Shape shape = {batch, layout_.window.value_or(seq)};
  return {integers("ids", shape, vocab), integers("labels", shape, vocab),
          layout_.documents ? integers("documents", shape, 1) : Tensor()};
}

Task classify(Inputs& inputs, const Tensor& logits) {
  const Shape shape(logits.shape().begin(), logits.shape().end() - 1);
  return {logits, crossEntropy(logits, inputs.integers("labels", shape, logits.size(-1)),
                               {.weights = inputs.sampleWeights(shape.front())})};
}

Tensor tokenMatrix(const Scope& scope, int64_t vocab, int64_t width, double initStd) {
  return parallelize(scope.parameter("weight", {vocab, width}, init::normal(initStd)),
                     {.padded = true});
}

void checkHeads(int64_t width, int64_t heads) {
  if (width % heads != 0)
    refuse("a width of {} cannot be split into {} heads: change one of them", width, heads);
}

void checkMultiple(std::string_view name, int64_t value, int64_t factor) {
  if (value % factor != 0)
    refuse("{} must be a multiple of {}, but is {}", name, factor, value);
}

void checkHalvings(std::string_view name, int64_t value, int64_t times) {
  if (std::countr_zero(static_cast<uint64_t>(value)) < times)
    refuse("the stages halve {0} {1} times, so it must be a multiple of 2^{1}, but is {2}", name,
           times, value);
}

void needInput(const CallSite& site, std::string_view what, const Tensor& x, DType dtype,
               const Shape& shape) {
  const auto fits = [](int64_t size, int64_t wanted) {
    return wanted == kAnySize || size == wanted;
  };
  if (x.dtype() == dtype && std::ranges::equal(x.shape(), shape, fits))
    return;
  std::vector<std::string> sizes;
  for (const int64_t size : shape)
    sizes.push_back(size == kAnySize ? "any" : std::to_string(size));
  site.fail(fmt::format("{} must be {} [{}], not {} {}", what, toString(dtype),
                        fmt::join(sizes, ","), toString(x.dtype()), toString(x.shape())));
}

} // namespace ingot::models
