#pragma once

#include "runtime/format/format.h"

#include <ingot/profile.h>

#include <unordered_map>
#include <vector>

namespace ingot {

/// A row for each call in a program's steps, and for each command that has no calls.
struct CallTable {
  /// A command's rows.
  struct Range {
    size_t first;
    size_t count;
  };

  explicit CallTable(const format::Program& program);

  /// Each row has the flops and bytes of one run, and no time yet.
  std::vector<ProfileRow> rows;
  std::unordered_map<const format::Command*, Range> ranges;
};

} // namespace ingot
