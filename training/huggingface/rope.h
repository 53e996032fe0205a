// Rotary positions in a config.json: "rope_theta" and "rope_scaling" or, from transformers 5 on,
// "rope_parameters".
#pragma once

#include "training/huggingface/fields.h"

namespace ingot::pretrained {

/// `positions` is the model's longest sequence.
void readRope(const Json& config, int64_t positions, Metadata& settings);
/// In the older form, which every version reads.
void writeRope(const Metadata& settings, Json& config);

} // namespace ingot::pretrained
