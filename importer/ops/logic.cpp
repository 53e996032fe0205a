// Comparisons, logic, bits, choices and assertions.
#include "importer/calls/context.h"
#include "importer/calls/memory.h"
#include "importer/ops/integers.h"
#include "importer/ops/table.h"

#include <ingot/checks.h>
#include <ingot/functional/elementwise.h>
#include <ingot/functional/integers.h>
#include <ingot/ops.h>

namespace ingot::importer {

namespace {

const char* otherName(const Call& c) { return c.has("b") ? "b" : "other"; }

template <class Comparison> Results compared(const Call& c) {
  const char* other = otherName(c);
  const bool isWide = !c.isTensor(other) && std::abs(c.number(other)) > INT32_MAX;
  const DType dtype = c.dtypeOf("self") == f32 || c.dtypeOf(other) == f32 || isWide ? f32 : i32;
  return pointwise(Comparison(), c.operand("self", dtype), c.operand(other, dtype));
}

template <class Function> Results logical(const Call& c) {
  return pointwise(Function(), c.operand("self", boolean), c.operand("other", boolean));
}

template <class Function> Results bitwise(const Call& c) {
  return pointwise(Function(), c.operand("self", c.dtype()), c.operand(otherName(c), c.dtype()));
}

Results shiftedLeft(const Call& c) {
  return computedExactly(c, [&](DType dtype) {
    return pointwise(
        [&](Tensor x, Tensor count) {
          return dtype == f32 ? x * exp2(count) : shiftLeft(x, count);
        },
        c.operand("self", dtype), c.operand("other", dtype));
  });
}

Value chosen(const Value& condition, const Value& ifTrue, const Value& ifFalse) {
  // The values come first, so that their order of axes wins over a mask's.
  return pointwise([](Tensor a, Tensor b, Tensor holds) { return where(holds, a, b); }, ifTrue,
                   ifFalse, condition.as(boolean));
}

Results asserted(const Call& c) {
  const Tensor holds = c.operand("self", boolean).stored();
  const std::string message = c.text("assert_msg", "an assertion of the module fails");
  if (constantValue(holds, 1) != std::vector<double>{1})
    c.context.assertions.push_back({holds, message, c.here});
  return std::vector<Value>();
}

/// The export has checked what does not depend on the data.
Results nothing(const Call& c) {
  for (const Argument& argument : c.arguments)
    c.ignore(argument.name);
  return std::vector<Value>();
}

Results areClose(const Call& c) {
  const double relative = c.number("rtol", 1e-5);
  const double absolute = c.number("atol", 1e-8);
  const bool nanIsEqual = c.flag("equal_nan");
  return pointwise(
      [&](Tensor a, Tensor b) {
        const Tensor gap = abs(a - b);
        const Tensor isClose = (a == b) | (isFinite(gap) & (gap <= absolute + abs(relative * b)));
        return nanIsEqual ? isClose | (isNan(a) & isNan(b)) : isClose;
      },
      c.operand("self", f32), c.operand("other", f32));
}

constexpr Op kOps[] = {
    {"eq operator.eq", compared<std::equal_to<>>},
    {"ne not_equal operator.ne", compared<std::not_equal_to<>>},
    {"lt less operator.lt", compared<std::less<>>},
    {"le less_equal operator.le", compared<std::less_equal<>>},
    {"gt greater operator.gt", compared<std::greater<>>},
    {"ge greater_equal operator.ge", compared<std::greater_equal<>>},
    {"logical_and", logical<std::bit_and<>>},
    {"logical_or", logical<std::bit_or<>>},
    {"logical_xor", logical<std::bit_xor<>>},
    {"logical_not torch.sym_not",
     [](const Call& c) -> Results {
       return pointwise(std::logical_not(), c.operand("self", boolean));
     }},
    {"bitwise_and __and__ operator.and_", bitwise<std::bit_and<>>},
    {"bitwise_or __or__ operator.or_", bitwise<std::bit_or<>>},
    {"bitwise_xor __xor__", bitwise<std::bit_xor<>>},
    {"bitwise_not",
     [](const Call& c) -> Results {
       return convertedExactly(c, pointwise(std::bit_not(), c.self()));
     }},
    {"bitwise_left_shift __lshift__", shiftedLeft},
    {"bitwise_right_shift __rshift__",
     [](const Call& c) -> Results {
       return pointwise(shiftRight, c.operand("self", i32), c.operand("other", i32));
     }},
    {"where",
     [](const Call& c) -> Results {
       return chosen(c.value("condition"), c.operand("self", c.dtype()),
                     c.operand("other", c.dtype()));
     }},
    {"masked_fill",
     [](const Call& c) -> Results {
       return chosen(c.value("mask"), c.operand("value", c.dtype()), c.self());
     }},
    {"item _local_scalar_dense",
     [](const Call& c) -> Results { return detached(c.context, c.self().reshaped({})); }},
    {"_assert_async _assert_scalar", asserted, Kind::assertion},
    {"_assert_tensor_metadata promote_types", nothing},
    {"isclose", areClose},
};

} // namespace

std::span<const Op> logicOps() { return kOps; }

} // namespace ingot::importer
