#pragma once

#include "ir/analysis/indexing.h"
#include "passes/passes.h"

namespace ingot::passes {

/// The values that are computed in one place. Every other value is cheap, and each kernel that
/// needs it computes it again from the roots and buffers below it.
class Roots {
public:
  /// Without `fuse`, only views and splat constants are left to their users.
  Roots(Function entry, const Scans& scans, const Target& target, bool fuse);

  bool contains(Value value) const { return roots_.contains(value); }
  /// A root or a buffer: where an expression ends.
  bool isLeaf(Value value) const { return contains(value) || isBuffer(value); }
  /// What a root reads when each point of some space computes its element `at`.
  Indexing reads(Value root, const Layout& at) const;

  /// Whether a value is in memory without any kernel of its own: an input, a state, a table of
  /// constants, a concat, a loop's row or carry.
  static bool isBuffer(Value value);
  /// How a root lies in the space that it would have as a kernel by itself.
  static Layout ownPlace(Value root);

private:
  /// What computing a value again takes, for each element.
  struct Expense {
    int operations = 0;
    double bytes = 0;
    size_t values = 0;
  };

  /// `stripViews`, in constant time.
  Value viewed(Value value) const { return viewed_.lookup_or(value, value); }
  /// Looks through views and widening casts, which are never worth storing.
  Value compactForm(Value value) const;
  void store(Value value);
  void storeTransposedHeads(Value perScore);
  void storeOperandsOfAnchor(Operation* op);
  void storeOperandsOfLibraryCall(Operation* op);
  void storeSharedBySteps(Operation* op, const Scans& scans, const Target& target);
  /// Returns whether it has stored any.
  bool storeAwkwardHeads(Function entry);
  void storeIfCostly(Value value);
  Expense expenseOf(Value value) const;

  llvm::DenseSet<Value> roots_;
  llvm::DenseMap<Value, Value> viewed_;
};

/// The kind of kernel that an op needs, unless it is a plain function of each element's position.
std::optional<FusionKind> anchorKind(Operation* op);

} // namespace ingot::passes
