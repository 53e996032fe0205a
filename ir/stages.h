// The conventions of a pipeline; ods/stages.td has its ops. From `split-stages` on, an entry point
// is one function for each chunk of the model. A function's ops run in *turns*, with other turns
// and other micro-batches in between: receives open a turn, and sends close it.
#pragma once

#include "ir/sharding.h"

#define GET_OP_CLASSES
#include "ir/ods/stages.h.inc"

namespace ingot::ir {

inline int64_t stagesOf(Operation* op) { return meshOf(op).getPipeline(); }

} // namespace ingot::ir
