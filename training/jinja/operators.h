// Python's operators, and Jinja's rules for attributes and subscripts.
#pragma once

#include "training/jinja/budget.h"
#include "training/jinja/value.h"

namespace ingot::jinja {

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floorDivide,
  modulo,
  power,
  /// `~`
  concatenate,
  equal,
  notEqual,
  less,
  lessEqual,
  greater,
  greaterEqual,
  in,
  notIn,
};

bool isEqual(const Value& a, const Value& b, Budget& budget);
bool isLess(const Value& a, const Value& b, Budget& budget);
/// By their keys. Equal ones keep their order.
Entries sortedByKey(const Entries& entries, bool isReversed, Budget& budget);
/// For the operators from `equal` on.
bool compare(Operator op, const Value& a, const Value& b, Budget& budget);
/// For the operators before `equal`.
Value compute(Operator op, Value a, const Value& b, Budget& budget);

/// The value of that key in a mapping, or null.
const Value* findEntry(const Value& mapping, const Value& key, Budget& budget);
/// Adds an entry, or replaces that of the key.
void setEntry(Entries& entries, const Value& key, Value value, Budget& budget);

/// `object.name`: a method, or else an entry.
Value attributeOf(const Value& object, const Value& name, Budget& budget);
/// `object[key]`: an entry, or else a method.
Value subscriptOf(const Value& object, const Value& key, Budget& budget);
/// `object[start:stop:step]`, where none stands for a bound that is left out.
Value sliceOf(const Value& object, const Value& start, const Value& stop, const Value& step,
              Budget& budget);

/// The list of what a loop over the value visits.
Value itemsOf(const Value& value, Budget& budget);
/// Pieces of a string, as a list.
Value listOfPieces(const Text& text, const std::vector<std::string_view>& pieces, Budget& budget,
                   Flavor flavor = Flavor::plain);

} // namespace ingot::jinja
