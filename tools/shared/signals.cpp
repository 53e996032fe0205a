#include "tools/shared/signals.h"

#include <atomic>
#include <csignal>

namespace ingot::cli {

namespace {

/// Any thread may take the signal.
std::atomic<bool> askedToStop = false;

} // namespace

void catchStopSignals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}) {
    struct sigaction action = {};
    // Under nohup the run is meant to go on.
    if (signal == SIGHUP && sigaction(signal, nullptr, &action) == 0 &&
        action.sa_handler == SIG_IGN)
      continue;
    action.sa_handler = [](int /*signal*/) { askedToStop = true; };
    // Launchers and schedulers repeat the others, which must not cut a save short.
    action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
    sigaction(signal, &action, nullptr);
  }
}

bool isAskedToStop() { return askedToStop; }

} // namespace ingot::cli
