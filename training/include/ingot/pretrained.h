// Models in Hugging Face's format: a folder with config.json and safetensors files.
// `Trainer::loadWeights` and `Tokenizer` take such a folder. docs/fine-tuning.md lists the
// families.
#pragma once

#include <ingot/adapters.h>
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

  /// `options` for `ingot::lora`, with the adapters that PEFT would give this model. Its targets
  /// may be PEFT's, such as "q_proj", and are by default "all-linear". The model must be declared
  /// at the graph's root. One that transformers lacks gets an adapter for each projection.
  LoraOptions lora(LoraOptions options) const;

  /// `config<models::LlamaConfig>()`
  template <class Config> Config config() const {
    Config result;
    for (const auto& [key, value] : settings)
      result.set(key, value);
    return result;
  }
};

/// Whether `path` is meant as such a folder or as a PEFT adapter's, and not as a checkpoint or a
/// run.
bool isPretrainedFolder(const std::filesystem::path& path);
bool isAdapterFolder(const std::filesystem::path& path);

/// Needs only config.json. Throws an InputError that names any field which changes the mathematics
/// in a way that Ingot lacks.
Pretrained readPretrained(const std::filesystem::path& folder);

/// Throws the InputError that loading would, unless the folder has the tensors of its config.json.
void checkPretrainedWeights(const std::filesystem::path& folder);

/// The options for `ingot::lora` that give `model` the adapters of a PEFT folder. Throws an
/// InputError that names any field or tensor which Ingot would not honour.
LoraOptions readAdapter(const std::filesystem::path& folder, const Pretrained& model);
/// The folder of the model under a PEFT adapter: `given`, or else the one that the adapter names.
std::filesystem::path baseOfAdapter(const std::filesystem::path& adapter,
                                    const std::filesystem::path& given = {});

struct ExportOptions {
  /// f32, bf16 or f16.
  DType dtype = f32;
  /// A tokenizer in place of the one in `Pretrained::files`.
  std::optional<Tokenizer> tokenizer = {};
  /// `LoraOptions::alpha`, needed for weights with adapters, which an export merges.
  std::optional<double> loraAlpha = {};
  /// As in `WeightsOptions`.
  bool averaged = false;
  /// What the adapters were made with, in place of `loraAlpha`. A PEFT folder has its own.
  std::optional<LoraOptions> lora = {};
  /// Writes a PEFT folder of the adapters, in place of the merged model.
  bool adapter = false;
  /// The model under the adapters: the folder to read if `weights` is a PEFT folder, and the name
  /// that `adapter` records.
  std::filesystem::path base = {};
};

/// Writes a folder that transformers loads, one tensor at a time. `weights` is whatever
/// `Trainer::loadWeights` takes. The folder must be new or empty, and appears whole or not at all.
void exportPretrained(const Pretrained& model, const std::filesystem::path& weights,
                      const std::filesystem::path& folder, const ExportOptions& options = {});

} // namespace ingot
