// The uses that may be refused, and those that differ from PyTorch on purpose. docs/pytorch-ops.md
// gives the reasons. Any other refusal or difference fails the test.
#pragma once

#include <string_view>

namespace ingot::test {

/// A part of each message.
inline constexpr std::string_view kRefusals[] = {
    "a tensor without elements",
};

struct Difference {
  std::string_view reason;
  /// Regular expressions, for all of the entry's name and for a part of "label => fault".
  const char* entry;
  const char* sample;
};

inline constexpr Difference kDifferences[] = {
    {"none", "none", "none"},
};

} // namespace ingot::test
