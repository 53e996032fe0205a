// What `Program::plan` and the timeline both describe.
#pragma once

#include "runtime/format/format.h"

#include <vector>

namespace ingot {

/// An entry point, and the micro-batches that a rank runs it for.
struct EntryRuns {
  const format::Entry& entry;
  int microBatches;
  bool isUpdate;
};

/// The first step's entry points in their order or, in a forward-only program, a prediction, or
/// else the first evaluation or function. `microBatches` is as in `PlanOptions`.
std::vector<EntryRuns> plannedEntries(const format::Program& program, int microBatches);

} // namespace ingot
