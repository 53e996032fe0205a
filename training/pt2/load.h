// Loads the weights of a PyTorch module into a trainer.
#pragma once

#include <ingot/trainer.h>

namespace ingot::pt2 {

/// `file` is a `.pt2` archive, or a safetensors file that names its tensors by the keys of the
/// program's state dict or by their paths. All ranks call it together.
void loadModuleWeights(Trainer::Impl& trainer, const std::filesystem::path& file,
                       const WeightsOptions& options);

} // namespace ingot::pt2
