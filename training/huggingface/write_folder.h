// An export: a folder that transformers loads.
#pragma once

#include "training/huggingface/fields.h"
#include "training/huggingface/parameters.h"

#include <ingot/pretrained.h>

namespace ingot::huggingface {

/// All files of an export but the weights, by name. `config` describes the model.
Metadata textFilesOf(const Pretrained& model, Json config, const ExportOptions& options);

/// Refuses stored parameters that are not exactly those of `table`, with or without adapters, and
/// a folder that is named like a file. Returns the adapters.
std::vector<Adapter> checkExport(const std::filesystem::path& folder, const WeightTable& table,
                                 const StoredParameters& stored, const ExportOptions& options);

/// Appends the values of the parameter `path` in `dtype`. Refuses those that overflow f16.
void writeValues(File& file, const std::string& path, std::span<const float> values, DType dtype);

/// The whole model, with its adapters merged.
void writeFolder(const std::filesystem::path& folder, const Metadata& files,
                 const WeightTable& table, StoredParameters& stored, const ExportOptions& options);
/// The adapters alone, as PEFT saves them, with the `files` of the tokenizer.
void writeAdapter(const std::filesystem::path& folder, const Metadata& files,
                  const WeightTable& table, StoredParameters& stored, const ExportOptions& options);

/// Whether the name's extension asks for one file of weights, and not for a folder.
bool namesOtherFormat(const std::filesystem::path& folder);

} // namespace ingot::huggingface
