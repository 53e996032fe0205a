// Expert parallelism for experts that drop no token. Each of N ranks sends every row to the rank
// that holds its expert, in a buffer [N, C, ...]. C is the most rows that one rank can have for
// another: T min(k, E / N), if T tokens each choose k different experts. A place without a row
// has no group, so products skip it, and nothing that is computed there is used.
#pragma once

#include "passes/sharding/expert/routed_rows.h"

namespace ingot::passes::sharding {

class Dispatcher;

class SentRows final : public RoutedRows {
public:
  SentRows(const Grouped& first, Dispatcher& dispatcher)
      : RoutedRows(first.groups, first.count), dispatcher_(dispatcher) {}

private:
  Route plan(Builder& b) override;
  Value exchange(Builder& b, Value rows) override;
  bool isShared(Value value) const override;
  bool hasParts(Value stacked) const override;
  Value partsOf(Value stacked) override;

  Dispatcher& dispatcher_;
};

} // namespace ingot::passes::sharding
