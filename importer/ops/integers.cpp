#include "importer/ops/integers.h"

#include <ingot/checks.h>
#include <ingot/functional/elementwise.h>
#include <ingot/ops.h>
#include <ingot/regions.h>

#include <algorithm>

namespace ingot::importer {

namespace {

/// 2^31, less room for the rounding of an estimate in f32.
constexpr double kLimit = 2147483648.0 - 1024;
/// A larger constant is quicker to check in each step than to interpret.
constexpr int64_t kMostInterpreted = int64_t{1} << 18;

Value fitting(const Call& call, const Value& exact, const Value& estimate) {
  return requiring(exact, pointwise([](Tensor x) { return abs(x) < kLimit; }, estimate),
                   fmt::format("{} gives an int64 that does not fit in 32 bits", call.name()));
}

Value wrapped(const Value& x, pt2::Type type) {
  if (type != pt2::Type::u8 && type != pt2::Type::i8 && type != pt2::Type::i16)
    return x;
  const int count = type == pt2::Type::i16 ? 1 << 16 : 1 << 8;
  const int least = type == pt2::Type::u8 ? 0 : -count / 2;
  return pointwise([&](Tensor t) { return ((t - least) & (count - 1)) + least; }, x);
}

} // namespace

Value requiring(const Value& x, const Value& holds, std::string_view message) {
  if (const auto known = constantValue(holds.stored(), kMostInterpreted)) {
    if (std::ranges::count(*known, 0.0) > 0)
      fail("{}", message);
    return x;
  }
  return pointwise([&](Tensor t) { return checked(t, holds.stored(), message); }, x);
}

Value computedExactly(const Call& call, const std::function<Value(DType)>& compute) {
  if (call.dtype() == f32)
    return compute(f32);
  const Value exact = compute(i32);
  return call.meta().type == pt2::Type::i64 ? fitting(call, exact, compute(f32))
                                            : wrapped(exact, call.meta().type);
}

Results selectedAsFloats(const Call& call, const std::function<Results(const Value&)>& select) {
  if (call.dtype() == f32)
    return select(call.self());
  const Value x = call.operand("self", i32);
  const Value isExact = pointwise([](Tensor t) { return (t >= -(1 << 24)) & (t <= 1 << 24); }, x);
  const std::string fault = fmt::format("{} takes integers of at most 2^24", call.name());
  std::vector<Value> results;
  fp32([&] {
    for (const Value& each : select(requiring(x, isExact, fault).as(f32)).values)
      results.push_back(each.as(i32));
    return std::vector<Tensor>();
  });
  return results;
}

Value convertedExactly(const Call& call, const Value& x) {
  const pt2::Type type = call.meta().type;
  if (call.dtype() != i32 || x.dtype() == boolean)
    return x.as(call.dtype());
  if (x.dtype() == i32)
    return wrapped(x, type);
  // PyTorch leaves the integer of an infinity undefined, and models compute one and drop it.
  const Value finite = pointwise([](Tensor t) { return where(isFinite(t), t, 0); }, x);
  return type == pt2::Type::i64 ? fitting(call, finite.as(i32), finite)
                                : wrapped(finite.as(i32), type);
}

} // namespace ingot::importer
