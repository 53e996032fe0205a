// A mask as a conjunction, such as "no later key, and no padding", and what is known of each part
// as the graph is built.
#pragma once

#include "importer/calls/call.h"

namespace ingot::importer {

/// Carries a part of a mask through the views and broadcasts that the mask went through, to the
/// shape of the scores: [batch, heads, queries, keys].
class Lift {
public:
  /// For what broadcasts to `stage`, which is the scores with other leading axes.
  Lift(const Shape& stage, const Shape& scores);

  /// For the operands of what this lifts: an elementwise op or a view.
  Lift intoOperands(const Value& x) const;
  Value operator()(const Value& x) const { return apply_(x); }
  /// Equal for equal lifts.
  const std::string& key() const { return key_; }

private:
  std::function<Value(const Value&)> apply_;
  std::string key_;
};

/// Whether x only rearranges the elements of its origin's "self".
bool isView(const Value& x);

/// The least and the greatest of key - query where a constant condition holds.
struct Band {
  int64_t low = 0;
  int64_t high = 0;
  /// Whether it holds at all distances between those.
  bool isFull = false;
  bool showsDiagonal = false;
  /// It follows from a buffer's exported value, and loading other weights could change that.
  bool isAssumed = false;
};

struct Condition {
  /// Boolean, in the shape of the scores.
  Value holds;
  /// Nothing if it depends on the data.
  std::optional<Band> band;
};

/// The conditions that all hold exactly where x is true, or else where it is false. Those that
/// always hold are left out.
std::vector<Condition> conditionsOf(const Call& call, const Value& x, bool isNegated,
                                    const Lift& lift);

/// x, with the exported values of the buffers behind it; no value if inputs or parameters are.
Value asExported(const Value& x);

} // namespace ingot::importer
