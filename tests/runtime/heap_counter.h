#pragma once

#include <cstdint>

namespace ingot::test {

/// How often any thread of this process has called `operator new`.
int64_t heapAllocations();
/// The same without the calls from shared libraries, such as the simulated GPU.
int64_t ownHeapAllocations();

} // namespace ingot::test
