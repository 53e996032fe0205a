#include "tools/cli/exit_status.h"

#include <ingot/error.h>

#include <cstdio>
#include <new>

namespace ingot::cli {

namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

} // namespace

int exitStatusOf(const char* tool, const std::function<void()>& body) {
  const auto fail = [&](int status, const char* message) {
    std::fprintf(stderr, "%s: %s\n", tool, message);
    return status;
  };
  try {
    body();
    if (std::fflush(stdout) != 0)
      throw Error("cannot write the results to standard output");
    return 0;
  } catch (const InputError& error) {
    return fail(kBadInput, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kFailed, "out of memory");
  } catch (const std::exception& error) {
    return fail(kFailed, error.what());
  }
}

} // namespace ingot::cli
