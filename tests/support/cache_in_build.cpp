// Linked into every test program, so that one run by hand also leaves the user's compile cache
// alone, as do the tools that it starts.
#include <cstdlib>

namespace {

[[maybe_unused]] const int kIsSet = setenv("INGOT_CACHE_DIR", INGOT_TEST_CACHE, 1);

} // namespace
