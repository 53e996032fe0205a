#include "bench/suite/case.h"

namespace ingot::suite {
namespace {

constexpr uint32_t kValues = 1U << 24U;

/// A permutation of [0, kValues). Without ties, both sides pick the same greatest elements.
uint32_t scrambled(uint32_t number) {
  for (const uint32_t factor : {0x9E3779U, 0x85EBCBU, 0xC2B2AFU}) {
    number = number * factor % kValues;
    number ^= number >> 12U;
  }
  return number;
}

} // namespace

Definitions& Cases::all() {
  static Definitions definitions;
  return definitions;
}

int64_t Case::draw(int64_t bound) { return static_cast<int64_t>(random_() % bound); }

int64_t Case::size(int64_t small, int64_t large) {
  if (sizes_ == "small")
    return small * oneOf({2, 3, 4}) / 2;
  if (sizes_ == "large")
    return large * oneOf({3, 4, 5}) / 4;
  hasDrawn = true;
  return (large - draw(large - (large / 3))) | 1;
}

int64_t Case::oneOf(const std::vector<int64_t>& choices) {
  hasDrawn = true;
  return choices[draw(std::ssize(choices))];
}

void Case::addReals(std::string kind, std::string name, const Shape& shape, float low, float high) {
  std::vector<float> values(elementCount(shape));
  auto number = static_cast<uint32_t>(random_());
  for (float& value : values)
    value = low + (static_cast<float>(scrambled(number++)) * ((high - low) / kValues));
  operands.push_back({std::move(kind), std::move(name), shape, std::move(values)});
}

Tensor Case::tensor(const std::string& name, const Shape& shape, float low, float high) {
  addReals("tensor", name, shape, low, high);
  return scope().parameter(name, shape, init::zeros());
}

Tensor Case::image(const std::string& name, const Shape& shape) {
  Tensor x = tensor(name, shape);
  operands.back().kind = "image";
  return x;
}

Tensor Case::data(const std::string& name, const Shape& shape, float low, float high) {
  addReals("data", name, shape, low, high);
  return scope().state(name, scope().full(shape, 0));
}

Tensor Case::fed(const std::string& name, const Shape& shape) {
  addReals("fed", name, shape, -2, 2);
  return graph.input(name, f32, shape);
}

Tensor Case::indices(const std::string& name, const Shape& shape, int64_t bound) {
  std::vector<int32_t> values(elementCount(shape));
  for (int32_t& value : values)
    value = static_cast<int32_t>(draw(bound));
  operands.push_back({"indices", name, shape, {}, std::move(values)});
  return scope().state(name, scope().full(shape, 0, i32));
}

} // namespace ingot::suite
