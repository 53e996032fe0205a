#pragma once

#include <cstdint>

namespace ingot::test {

/// How often any thread of this process has called `operator new`.
int64_t heapAllocations();

} // namespace ingot::test
