#include "tools/shared/exit_status.h"

#include "runtime/base/unicode.h"
#include "tools/shared/progress.h"

#include <fcntl.h>
#include <ingot/error.h>
#include <ingot/ranks.h>
#include <ingot/warnings.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <new>
#include <string>

namespace ingot::cli {

namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;
/// EX_TEMPFAIL, which asks a scheduler to try again.
constexpr int kStopped = 75;

/// The next file to be opened would take a closed stream's place, and get what is printed there.
void holdClosedStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // Results that cannot be printed stay a failure.
    if (fcntl(stream, F_GETFD) < 0)
      open("/dev/null", stream == STDERR_FILENO ? O_WRONLY : O_RDONLY);
  }
}

} // namespace

int exitStatusOf(const char* tool, const std::function<void()>& body) {
  const auto fail = [&](int status, const char* message) {
    // All ranks know of bad input and of a stop, but a failure may be this rank's alone.
    if (status == kFailed || speaksForJob())
      std::fprintf(stderr, "%s: %s\n", tool, message);
    return status;
  };
  // A file that outgrows its limit then gets a message, as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  holdClosedStreams();
  setWarningHandler([tool](std::string_view message) {
    Progress::printLine(std::string(tool) + ": warning: " + printable(message));
  });
  setNoteHandler([](std::string_view message) { Progress::printLine(printable(message)); });
  try {
    body();
    if (std::fflush(stdout) != 0)
      throw Error("cannot write the results to standard output");
    return 0;
  } catch (const Stopped& stop) {
    return fail(kStopped, stop.what());
  } catch (const InputError& error) {
    return fail(kBadInput, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kFailed, "out of memory");
  } catch (const std::exception& error) {
    return fail(kFailed, error.what());
  }
}

} // namespace ingot::cli
