// What the formats of all families that are built on Llama's decoder have in common.
#pragma once

#include "models/family/huggingface.h"

#include <ingot/models/llama.h>

namespace ingot::models {

WeightTable decoderWeights(const LlamaConfig& config);
/// "max_position_embeddings"
int64_t longestSeq(const Json& json);
/// The activation, the rotary positions, the sequence length and the padding token.
void readDecoder(const Json& json, LlamaConfig& config);
void writeDecoder(LlamaConfig& config, Json& json);

} // namespace ingot::models
