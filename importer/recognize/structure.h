// Questions about how a value was made.
#pragma once

#include "importer/calls/call.h"

namespace ingot::importer {

/// How far any search goes back. It bounds the recursion and the cost of a call.
inline constexpr int kDeepestSearch = 24;

/// The two f32 operands of a plain "add", "sub", "mul" or "div". Nothing for a null `call`.
std::optional<std::pair<Value, Value>> operandsOf(const Call* call);

/// A value that is `inner` times a constant.
struct Scaled {
  Value inner;
  double factor;
};
std::optional<Scaled> scaledIn(const Value& x);

/// A value that is `kept` where a condition holds, or else where it does not, and one number in its
/// other positions.
struct Filling {
  Value kept;
  Value condition;
  bool isNegated;
  double fill;
};
std::optional<Filling> fillingOf(const Value& x);

/// What x is a reshape of, or else no value.
Value reshapedFrom(const Value& x);

/// Whether both are one value, or computed from the same values in the same way.
bool areAlike(const Value& a, const Value& b);

/// The axis that a reduction reduces, if it is one and is kept.
std::optional<int> keptAxisOf(const Call* reduction);

} // namespace ingot::importer
