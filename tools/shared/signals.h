#pragma once

namespace ingot::cli {

/// From now on the signals of terminals and schedulers only ask for a stop. A second SIGINT ends
/// the process at once.
void catchStopSignals();
bool isAskedToStop();

} // namespace ingot::cli
