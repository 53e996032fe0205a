// Models in Hugging Face's format: a folder with config.json and safetensors files.
// `Trainer::loadWeights` and `Tokenizer` take such a folder. docs/fine-tuning.md lists the
// families.
#pragma once

#include <ingot/program.h>
#include <ingot/tokenizer.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

/// A model without its weights.
struct Pretrained {
  /// Such as "gpt" for `models::gpt`, or "llama" for `models::llama`.
  std::string family;
  /// The settings of the family's configuration, such as `LlamaConfig`.
  Metadata settings;
  /// The texts that an export copies, by file name: config.json, the tokenizer's and the like. A
  /// binary file is in hexadecimal, with ".hex" after its name.
  Metadata files = {};

  /// The longest sequence that the model takes, which may be above the setting "seq".
  int64_t context() const;
  /// The tokenizer's `stops`, and those of `files` unless they are about another tokenizer.
  std::vector<int32_t> stops(const Tokenizer& tokenizer) const;
  /// Whether `files` hold a tokenizer, in whatever format.
  bool hasTokenizer() const;

  /// `config<models::LlamaConfig>()`
  template <class Config> Config config() const {
    Config result;
    for (const auto& [key, value] : settings)
      result.set(key, value);
    return result;
  }
};

/// Whether `path` is meant as such a folder, and not as a checkpoint or a run.
bool isPretrainedFolder(const std::filesystem::path& path);

/// Needs only config.json. Throws an InputError that names any field which changes the mathematics
/// in a way that Ingot lacks.
Pretrained readPretrained(const std::filesystem::path& folder);

/// Throws the InputError that loading would, unless the folder has the tensors of its config.json.
void checkPretrainedWeights(const std::filesystem::path& folder);

struct ExportOptions {
  /// f32, bf16 or f16.
  DType dtype = f32;
  /// A tokenizer in place of the one in `Pretrained::files`.
  std::optional<Tokenizer> tokenizer = {};
  /// `LoraOptions::alpha`, needed for weights with adapters, which an export merges.
  std::optional<double> loraAlpha = {};
  /// As in `WeightsOptions`.
  bool averaged = false;
};

/// Writes a folder that transformers loads, one tensor at a time. `weights` is whatever
/// `Trainer::loadWeights` takes. The folder must be new or empty, and appears whole or not at all.
void exportPretrained(const Pretrained& model, const std::filesystem::path& weights,
                      const std::filesystem::path& folder, const ExportOptions& options = {});

} // namespace ingot
