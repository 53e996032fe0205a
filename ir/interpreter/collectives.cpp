// Reference evaluation of the collectives, from the operands of all members of one group.

#include "ir/interpreter/array.h"

namespace ingot::ir {
namespace {

/// `length` elements of each member from `start` on, one member after another.
Arrays join(const Arrays& members, Value result, int64_t start, int64_t length) {
  Array joined(shapeOf(result));
  for (int64_t i = 0; i < countOf(result); ++i)
    joined.elements[i] = members[i / length].elements[start + i % length];
  return {joined};
}

Arrays combine(const Arrays& members, Value result, int64_t start, Reducer reducer) {
  Array combined(shapeOf(result));
  for (int64_t i = 0; i < countOf(result); ++i) {
    double& x = combined.elements[i] = members.front().elements[start + i];
    for (const Array& member : llvm::drop_begin(members)) {
      const double y = member.elements[start + i];
      x = reducer == Reducer::sum ? x + y : (reducer == Reducer::max ? greater : lesser)(x, y);
    }
  }
  return {combined};
}

} // namespace

Arrays AllGatherOp::exchange(const Arrays& members, int64_t /*position*/) {
  return join(members, *this, 0, countOf(getX()));
}

Arrays AllToAllOp::exchange(const Arrays& members, int64_t position) {
  const int64_t part = countOf(getX()) / std::ssize(members);
  return join(members, *this, position * part, part);
}

Arrays ReduceScatterOp::exchange(const Arrays& members, int64_t position) {
  return combine(members, *this, position * countOf(*this), Reducer::sum);
}

Arrays AllReduceOp::exchange(const Arrays& members, int64_t /*position*/) {
  return combine(members, *this, 0, getReducer());
}

Arrays OrderedSumOp::exchange(const Arrays& members, int64_t position) {
  Array sum(shapeOf(*this));
  sum.elements = members[(2 * position) + 1].elements;
  for (size_t member = 0; member < members.size(); member += 2)
    for (auto [i, x] : llvm::enumerate(sum.elements))
      x = roundTo(x + members[member].elements[(position * countOf(*this)) + i], elementOf(*this));
  return {sum};
}

} // namespace ingot::ir
