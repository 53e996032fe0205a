// Preloaded into a tool, it gives the file system faults that a test cannot arrange:
//
//   FULL_PATH=P   writing to a file whose path starts with P takes FULL_AFTER bytes, and then fails
//   SLOW_PATH=P   the first such write makes the file "stalled", and waits for a signal
//   NETWORK=1     there are no locks and no files without a name

#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace {

bool liesUnder(int descriptor, const char* variable) {
  const char* start = std::getenv(variable);
  std::error_code unknown;
  return start &&
         std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), unknown)
             .native()
             .starts_with(start);
}

int fail(int reason) {
  errno = reason;
  return -1;
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

ssize_t write(int descriptor, const void* bytes, size_t count) {
  if (liesUnder(descriptor, "SLOW_PATH")) {
    close(open("stalled", O_CREAT | O_WRONLY, S_IRWXU));
    pause();
  }
  if (liesUnder(descriptor, "FULL_PATH")) {
    static size_t room = std::strtoul(std::getenv("FULL_AFTER"), nullptr, 10);
    if (room == 0)
      return fail(ENOSPC);
    count = std::min(count, room);
    room -= count;
  }
  return syscall(SYS_write, descriptor, bytes, count);
}

int flock(int descriptor, int operation) noexcept {
  return std::getenv("NETWORK") ? fail(ENOSYS)
                                : static_cast<int>(syscall(SYS_flock, descriptor, operation));
}

int open(const char* path, int flags, ...) { // NOLINT(modernize-avoid-variadic-functions)
  const bool isNameless = (flags & O_TMPFILE) == O_TMPFILE;
  std::va_list rest;
  va_start(rest, flags);
  const mode_t mode = isNameless || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (isNameless && std::getenv("NETWORK"))
    return fail(EOPNOTSUPP);
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
