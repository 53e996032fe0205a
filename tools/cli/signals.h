#pragma once

namespace ingot::cli {

/// From now on SIGINT, SIGTERM and SIGUSR1 only ask for a stop. A second SIGINT ends the process at
/// once.
void catchStopSignals();
bool isAskedToStop();

} // namespace ingot::cli
