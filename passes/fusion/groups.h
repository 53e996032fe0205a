#pragma once

#include "passes/fusion/roots.h"

#include <vector>

namespace ingot::passes {

/// Roots that one kernel computes.
struct Group {
  FusionKind kind = FusionKind::loop;
  Dims space;
  /// The axis of `space` that a row or column group reduces.
  std::optional<int64_t> axis;
  /// In the order of their ops, but for a row group's column reductions and attention's `delta`,
  /// which come last.
  SmallVector<Value> roots;
  /// The roots that something outside the group needs.
  SmallVector<Value> outputs;
};

/// Partitions the roots so that no two groups depend on each other both ways. Without `fuse`, each
/// op is a group.
std::vector<Group> groupRoots(Function entry, const Scans& scans, const Roots& roots,
                              const Target& target, bool fuse);

} // namespace ingot::passes
