// The emitters of the ops in ir/ods/along.td.
#pragma once

#include "codegen/cuda/source/grid.h"

namespace ingot::codegen::cuda {

Grid emitGatherAlong(const Kernel& kernel);
Grid emitScatterAlong(const Kernel& kernel);
Grid emitCumulate(const Kernel& kernel);
Grid emitArgsort(const Kernel& kernel);

} // namespace ingot::codegen::cuda
