// The adapters among stored parameters, which their names and shapes give away.
#pragma once

#include "training/huggingface/linear_modules.h"
#include "training/huggingface/parameters.h"

#include <ingot/pretrained.h>

namespace ingot::huggingface {

/// Takes their alphas from `options`. Throws an InputError for one that does not fit its layer.
std::vector<Adapter> adaptersIn(const StoredParameters& stored,
                                const std::vector<LinearModule>& modules,
                                const ExportOptions& options);

/// Adds B A alpha / rank to its rows of the layer's weight.
void merge(const Adapter& adapter, StoredParameters& stored, std::span<float> weight);

} // namespace ingot::huggingface
