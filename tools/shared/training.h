// What `ingot train` and `ingot-run` add to a Run: signals, progress and printing.
#pragma once

#include "tools/shared/flags.h"

#include <ingot/run.h>

#include <functional>

namespace ingot::cli {

/// The options for a Run. With `--out`, the signals of terminals and schedulers from now on only
/// ask the run to stop. A second SIGINT ends the process at once.
RunOptions prepareRun(const Flags& flags);

/// Trains with progress on stderr, and prints the results, with the text that `sample` then gives.
/// Throws Stopped once the run has saved on a signal.
void trainAndPrint(Run& run, Trainer& trainer, const Flags& flags,
                   const std::function<std::string()>& sample = {});

} // namespace ingot::cli
