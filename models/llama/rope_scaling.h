// Rotary positions for sequences that are longer than a model was first trained on.
#pragma once

#include <ingot/models/llama.h>

#include <vector>

namespace ingot::models {

/// Radians a position, for each pair of a head. Empty without scaling.
std::vector<float> scaledFrequencies(const LlamaConfig& config, int64_t headSize);

/// What the scaling multiplies the attention's scores by.
double scoreFactor(const LlamaConfig& config);

} // namespace ingot::models
