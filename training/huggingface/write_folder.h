// An export: a folder that transformers loads.
#pragma once

#include "training/huggingface/fields.h"
#include "training/huggingface/parameters.h"

#include <ingot/pretrained.h>

namespace ingot::huggingface {

/// All files of an export but the weights, by name. `config` describes the model.
Metadata textFilesOf(const Pretrained& model, Json config, const ExportOptions& options);

/// Refuses stored parameters that are not exactly those of `table`, with or without adapters.
void writeFolder(const std::filesystem::path& folder, const Metadata& files,
                 const WeightTable& table, StoredParameters& stored, const ExportOptions& options);

} // namespace ingot::huggingface
