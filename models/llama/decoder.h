// Llama's decoder, on which other families are built too.
#pragma once

#include "models/family/family.h"

#include <ingot/models/llama.h>

namespace ingot::models {

/// Changes one block's attention from Llama's, such as its mask or its scale.
using AttentionHook = std::function<void(int64_t layer, nn::SelfAttentionOptions& options)>;

/// `llama`, for a family's own function, whose CallSite is `site`.
LlamaResult decoder(const CallSite& site, const Scope& scope, const Tensor& ids,
                    const Tensor& documents, const LlamaConfig& config,
                    const AttentionHook& hook = {});

} // namespace ingot::models
