#include "runtime/ranks/combine.h"

#include <cstdint>
#include <cstring>

namespace ingot {

namespace {

template <class Value, class Operation>
void apply(std::byte* to, const std::byte* lhs, const std::byte* rhs, size_t bytes,
           Operation operation) {
  // Equal pointers would make the compiler's check for overlap choose the scalar loop.
#pragma omp simd
  for (size_t offset = 0; offset < bytes; offset += sizeof(Value)) {
    Value a;
    Value b;
    std::memcpy(&a, lhs + offset, sizeof a);
    std::memcpy(&b, rhs + offset, sizeof b);
    a = operation(a, b);
    std::memcpy(to + offset, &a, sizeof a);
  }
}

template <class Value, class Summand>
void combineAs(format::Reducer reducer, std::byte* to, const std::byte* lhs, const std::byte* rhs,
               size_t bytes) {
  // NOLINTBEGIN(misc-redundant-expression): only NaN differs from itself.
  if (reducer == format::Reducer::Sum)
    apply<Summand>(to, lhs, rhs, bytes, [](Summand a, Summand b) { return a + b; });
  else if (reducer == format::Reducer::Max)
    apply<Value>(to, lhs, rhs, bytes, [](Value a, Value b) { return a > b || a != a ? a : b; });
  else
    apply<Value>(to, lhs, rhs, bytes, [](Value a, Value b) { return a < b || a != a ? a : b; });
  // NOLINTEND(misc-redundant-expression)
}

} // namespace

void combine(format::Reducer reducer, format::Element element, std::byte* to, const std::byte* lhs,
             const std::byte* rhs, size_t bytes) {
  if (element == format::Element::F32)
    combineAs<float, float>(reducer, to, lhs, rhs, bytes);
  else
    combineAs<int32_t, uint32_t>(reducer, to, lhs, rhs, bytes);
}

} // namespace ingot
