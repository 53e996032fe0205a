#pragma once

#include "tools/shared/flag.h"

#include <ingot/compile.h>

#include <optional>

namespace ingot::cli {

/// How the ranks share the work.
struct ShardingFlags {
  std::optional<int> ranks;
  Sharding layout;

  FlagGroup group();
  /// For a program that is only planned or compiled, on `--ranks`.
  Sharding planned() const;
  /// For a program that runs now, on the ranks that were launched.
  Sharding launched() const;
};

} // namespace ingot::cli
