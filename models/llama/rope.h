// The rotary positions of Llama's decoder, with each way to scale them.
#pragma once

#include <ingot/models/llama.h>

namespace ingot::models {

/// Throws an InputError for settings that do not fit together.
void checkRope(const LlamaConfig& config);

/// Sets the rotary options of a layer that attends over `time` tokens, within
/// `attention.documents`.
void setRope(const Scope& scope, const LlamaConfig& config, int64_t layer, int64_t time,
             nn::SelfAttentionOptions& attention);

} // namespace ingot::models
