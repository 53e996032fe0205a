// Llama's decoder, on which other families are built too.
#pragma once

#include "models/family/family.h"

#include <ingot/models/llama.h>

namespace ingot::models {

/// A family whose models are `llama` with other settings.
Family decoderFamily(std::string_view name, const std::vector<Preset<LlamaConfig>>& presets);

} // namespace ingot::models
