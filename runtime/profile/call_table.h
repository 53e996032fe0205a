#pragma once

#include "runtime/format/format.h"

#include <ingot/profile.h>

#include <unordered_map>
#include <vector>

namespace ingot {

/// The rows of one run. The calls share the command's flops and bytes in proportion to their work.
std::vector<ProfileRow> rowsOf(const format::Program& program, const format::Command& command,
                               StepPart part);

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
