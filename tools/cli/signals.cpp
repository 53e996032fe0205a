#include "tools/cli/signals.h"

#include <atomic>
#include <csignal>

namespace ingot::cli {

namespace {

/// Any thread may take the signal.
std::atomic<bool> askedToStop = false;

} // namespace

void catchStopSignals() {
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) {
    struct sigaction action = {};
    action.sa_handler = [](int /*signal*/) { askedToStop = true; };
    // Launchers and schedulers repeat the other two, which must not cut a save short.
    action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
    sigaction(signal, &action, nullptr);
  }
}

bool isAskedToStop() { return askedToStop; }

} // namespace ingot::cli
