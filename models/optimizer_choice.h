#pragma once

#include <ingot/optimizer.h>
#include <ingot/options.h>

namespace ingot::models {

/// The optimizer that the options choose for a model of the zoo, with the zoo's hyperparameters. A
/// run's options override those without compiling.
Optimizer optimizerFor(const RunOptions& options);

/// The f32 tensors of a trained weight's size that such a step keeps at the least, the weight and
/// its gradient among them.
int tensorsPerWeight(const RunOptions& options);

} // namespace ingot::models
