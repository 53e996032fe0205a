// Tensors that are made of numbers alone, and ops that overwrite a whole tensor.
#include "importer/ops/integers.h"
#include "importer/ops/table.h"

#include <ingot/functional/elementwise.h>
#include <ingot/functional/shapes.h>
#include <ingot/ops.h>

#include <cmath>
#include <numbers>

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

/// A vector of what `at` gives for each position, in doubles, as PyTorch computes it.
Value tabulated(const Call& c, const std::function<double(double)>& at) {
  const int64_t count = elementCount(c.shape());
  if (count > INT32_MAX)
    fail("{} cannot be imported with more than 2^31 elements", c.name());
  std::vector<float> floats;
  std::vector<int32_t> wholes;
  for (int64_t i = 0; i < count; ++i) {
    const double number = at(static_cast<double>(i));
    if (c.dtype() == f32)
      floats.push_back(static_cast<float>(number));
    else if (std::abs(number) <= INT32_MAX)
      wholes.push_back(static_cast<int32_t>(number));
    else
      c.full({}, number, i32);
  }
  return c.dtype() == f32 ? c.scope.constant({count}, floats) : c.scope.constant({count}, wholes);
}

/// start, start + step, ...
Value progression(const Call& c, double start, double step) {
  const int64_t count = elementCount(c.shape());
  const double last = start + (step * static_cast<double>(count - 1));
  const bool isWhole = start == std::trunc(start) && step == std::trunc(step);
  if (isWhole && std::abs(start) + std::abs(last) + std::abs(step) < INT32_MAX)
    return c.scope.iota(count) * step + start;
  return tabulated(c, [&](double i) { return start + (step * i); });
}

Results evenlySpaced(const Call& c) {
  const bool isLinear = c.name() == "linspace";
  const auto limit = [&](const char* name) {
    return c.dtype() == i32 ? std::trunc(c.number(name)) : c.number(name);
  };
  const double start = limit("start");
  const double end = limit("end");
  const double base = c.number("base", 10);
  const double last = c.number("steps") - 1;
  const double step = (end - start) / std::max(last, 1.0);
  return tabulated(c, [&](double i) {
    const double x = 2 * i < last || i == 0 ? start + (step * i) : end - (step * (last - i));
    return isLinear ? x : std::pow(base, x);
  });
}

/// alpha - beta cos, over one period.
Results window(const Call& c, double alpha, double beta) {
  const double length = c.number("window_length");
  const double period = c.flag("periodic", true) ? length : length - 1;
  return tabulated(c, [&](double i) {
    return length == 1 ? 1 : alpha - (beta * std::cos(2 * std::numbers::pi * i / period));
  });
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
       const auto typed = [&](double x) { return c.dtype() == i32 ? std::trunc(x) : x; };
       return progression(c, typed(c.number("start", 0)), typed(c.number("step", 1)));
     }},
    {"linspace", evenlySpaced},
    {"eye", identity},
    {"logspace", evenlySpaced},
    {"hann_window", [](const Call& c) { return window(c, 0.5, 0.5); }},
    {"hamming_window",
     [](const Call& c) { return window(c, c.number("alpha", 0.54), c.number("beta", 0.46)); }},
};

} // namespace

std::span<const Op> creationOps() { return kOps; }

} // namespace ingot::importer
