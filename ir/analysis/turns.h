// The turn in which each op of a pipeline's chunk runs: the last one that its users allow.
#pragma once

#include "ir/scans.h"
#include "ir/stages.h"

namespace ingot::ir {

/// It holds before and after fusion. Outside a pipeline, all ops have the turn 0.
class Turns {
public:
  Turns(Function function, const Scans& scans);

  int64_t of(Operation* op) const { return turns_.lookup(op); }

private:
  llvm::DenseMap<Operation*, int64_t> turns_;
};

/// Sorts a chunk's ops by turn, keeping their order within each but for receives and sends, and
/// marks each op that is launched with its turn.
void orderByTurn(Function function, const Scans& scans);

} // namespace ingot::ir
