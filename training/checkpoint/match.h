// Checks that saved tensors fit a program. Each function throws an InputError that names the first
// misfit, and otherwise pairs the tensors with the states that take them.
#pragma once

#include "training/checkpoint/source.h"

#include <ingot/trainer.h>

#include <vector>

namespace ingot::checkpoint {

std::vector<Assignment> matchAll(const Manifest& manifest, const Program& program,
                                 const LoadOptions& options);
std::vector<Assignment> matchWeights(const Source& source, const Program& program,
                                     const WeightsOptions& options);

} // namespace ingot::checkpoint
