#pragma once

#include "tests/support/device.h"

#include <ingot/ranks.h>

namespace ingot::test {

/// For the device under test. Rank 0 compiles, and the others then find the program in the cache.
inline Program compileOnce(const Graph& graph, const CompileOptions& options = {}) {
  together([&] {
    if (thisRank() == 0)
      compile(graph, onTestDevice(options));
  });
  return compile(graph, onTestDevice(options));
}

} // namespace ingot::test
