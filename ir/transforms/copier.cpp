#include "ir/transforms/copier.h"

namespace ingot::ir {

// An explicit stack, because a graph can be deeper than the call stack.
Value Copier::copy(Value root) {
  struct Visit {
    Value value;
    bool expanded = false;
  };
  SmallVector<Visit> stack = {{root}};
  while (!stack.empty()) {
    const auto [value, expanded] = stack.pop_back_val();
    if (copies_.contains(value))
      continue;
    if (const Value other = standIn ? standIn(value) : Value()) {
      if (expanded)
        copies_.map(value, copies_.lookup(other));
      else
        stack.append({{value, true}, {other}});
    } else if (expanded) {
      builder_.clone(*value.getDefiningOp(), copies_);
    } else if (const Value given = leaf(value)) {
      copies_.map(value, given);
    } else {
      stack.push_back({value, true});
      for (Value operand : llvm::reverse(value.getDefiningOp()->getOperands()))
        stack.push_back({operand});
    }
  }
  return copies_.lookup(root);
}

} // namespace ingot::ir
