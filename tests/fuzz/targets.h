// One target for each kind of file that Ingot parses. `scripts/fuzz` gives them to libFuzzer, and
// seeds_test.cpp to a few mutations of its own.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::test {

struct FuzzTarget {
  std::string_view name;
  /// Reads `bytes` as such a file, and uses what it holds. It may throw only an InputError.
  /// Checksums are made to match, or no mutation would get past them.
  void (*read)(std::string_view bytes);
  /// Sound files, from tests/fixtures/.
  std::vector<std::string> seeds;
};

/// The working folder must be tests/.
std::span<const FuzzTarget> fuzzTargets();

} // namespace ingot::test
