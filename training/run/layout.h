// What a run adds to `--layout auto`.
#pragma once

#include <ingot/options.h>

namespace ingot {

/// Gives the options the layout that a checkpoint's program was chosen to have, unless the ranks
/// have changed, or it contradicts an option that is given.
void keepLayout(RunOptions& options, const Metadata& origin);

/// All ranks call this together. It gives the search the memory of the job's fullest GPU, unless
/// the options say how much a rank may use.
void measureGpus(RunOptions& options);

} // namespace ingot
