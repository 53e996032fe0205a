// Tensors that are made of numbers alone, and ops that overwrite a whole tensor.
#include "importer/ops/integers.h"
#include "importer/ops/table.h"

#include <ingot/functional/elementwise.h>
#include <ingot/functional/shapes.h>
#include <ingot/ops.h>

#include <cmath>

namespace ingot::importer {

namespace {

/// PyTorch leaves an `empty` tensor's elements undefined, and here they are zeros.
template <int Number> Results filledWith(const Call& c) {
  for (const char* name : {"self", "stride", "physical_layout"})
    c.ignore(name);
  return c.full(c.shape(), Number, c.dtype());
}

Results filled(const Call& c) {
  c.ignore("self");
  const char* name = c.has("fill_value") ? "fill_value" : c.has("s") ? "s" : "value";
  const Value element =
      c.isTensor(name) ? convertedExactly(c, c.value(name)) : c.operand(name, c.dtype());
  return element.expanded(c.shape());
}

/// start, start + step, ... in doubles, as PyTorch computes them.
Value progression(const Call& c, double start, double step) {
  const int64_t count = elementCount(c.shape());
  const double last = start + (step * static_cast<double>(count - 1));
  const bool isWhole = start == std::trunc(start) && step == std::trunc(step);
  if (c.dtype() == i32 || (isWhole && std::abs(start) + std::abs(last) < INT32_MAX)) {
    c.full({}, last, i32);
    if (isWhole)
      return c.scope.iota(count) * c.full({}, step, i32).stored() + c.full({}, start, i32).stored();
  }
  if (count > INT32_MAX)
    fail("{} cannot be imported with more than 2^31 elements", c.name());
  std::vector<float> numbers(count);
  for (int64_t i = 0; i < count; ++i) {
    const double number = start + (step * static_cast<double>(i));
    numbers[i] = static_cast<float>(c.dtype() == i32 ? std::trunc(number) : number);
  }
  return c.scope.constant({count}, numbers);
}

Results evenlySpaced(const Call& c) {
  const double start = c.number("start");
  const double gaps = std::max(c.number("steps") - 1, 1.0);
  return progression(c, start, (c.number("end") - start) / gaps);
}

Results identity(const Call& c) {
  c.ignore("n");
  c.ignore("m");
  return unsqueeze(c.scope.iota(c.shape().at(0)), 1) == c.scope.iota(c.shape().at(1));
}

constexpr Op kOps[] = {
    {"zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided "
     "empty_permuted",
     filledWith<0>},
    {"ones ones_like new_ones", filledWith<1>},
    {"full full_like new_full fill scalar_tensor", filled},
    {"copy",
     [](const Call& c) -> Results {
       c.ignore("self");
       Value source = convertedExactly(c, c.value("src"));
       while (source.rank() > std::ssize(c.shape()))
         source = source.reshaped({source.shape().begin() + 1, source.shape().end()});
       return source.expanded(c.shape());
     }},
    {"arange",
     [](const Call& c) -> Results {
       c.ignore("end");
       return progression(c, c.number("start", 0), c.number("step", 1));
     }},
    {"linspace", evenlySpaced},
    {"eye", identity},
};

} // namespace

std::span<const Op> creationOps() { return kOps; }

} // namespace ingot::importer
