// What the formats of all families that are built on Llama's decoder have in common.
#pragma once

#include "models/family/huggingface.h"

#include <ingot/models/llama.h>

#include <array>

namespace ingot::models {

inline constexpr const char* kLongestSeq = "max_position_embeddings";
inline constexpr const char* kOriginalSeq = "original_max_position_embeddings";

/// One field for the biases of all four projections.
inline constexpr Alias kQkvBias = {"qkv_bias", "attention_bias"};
inline constexpr Alias kOutBias = {"out_bias", "attention_bias"};

/// A "model_type", by what it adds to the sizes and the other fields that all have.
struct DecoderType {
  ModelType type;
  /// The settings that every such model has.
  Metadata fixed = {};
  std::vector<Alias> fields = {};
  const char* activationField = "hidden_act";
  /// For the rotary positions, and whatever else `fields` cannot say. `write` need not check that
  /// the type has room for a setting.
  std::function<void(const Json& json, LlamaConfig& config)> read = {};
  std::function<void(const LlamaConfig& config, Json& json)> write = {};
};

/// An export has the first type, its source's before the others, whose config.json reads back as
/// the same model. Without one, it is refused with the setting that is lost.
Format decoderFormat(std::string_view family, const std::vector<DecoderType>& types,
                     WeightTable (*weightsOf)(const LlamaConfig& config));

/// A mixture's module in a block, and the gate, up and down layers of each of its experts.
struct ExpertNames {
  std::string mixture = "mlp";
  std::array<std::string, 3> layers = {"gate_proj", "up_proj", "down_proj"};
};
WeightTable decoderWeights(const LlamaConfig& config, const ExpertNames& experts);
inline WeightTable decoderWeights(const LlamaConfig& config) { return decoderWeights(config, {}); }

/// "max_position_embeddings"
int64_t longestSeq(const Json& json);

// huggingface_rope.cpp

/// "rope_scaling" or, since transformers 5, "rope_parameters", with the fields beside it that it
/// falls back on.
Json ropeIn(const Json& json);
/// From such an object.
void readRopeParameters(const Json& rope, const Json& json, LlamaConfig& config);
/// Both of these, for a model whose heads turn whole.
void readRope(const Json& json, LlamaConfig& config);
/// As "rope_theta" and "rope_scaling", which every version reads.
void writeRope(const LlamaConfig& config, Json& json);

// huggingface_layers.cpp

/// The shortest LayerPattern that gives `has` for these layers.
std::string patternOf(int64_t layers, const std::function<bool(int64_t layer)>& has);
/// Gives `config.slidingWindow` to the layers that "layer_types" names, or else `byDefault` does.
void readLayerTypes(const Json& json, LlamaConfig& config,
                    const std::function<bool(int64_t layer)>& byDefault);
void writeLayerTypes(const LlamaConfig& config, Json& json);
/// "use_sliding_window", "sliding_window", "max_window_layers" and "layer_types".
void readQwenWindows(const Json& json, LlamaConfig& config);
void writeQwenWindows(const LlamaConfig& config, Json& json);
/// The number of experts, which any of `names` gives, that for each token, and the balancing loss.
void readExperts(const Json& json, LlamaConfig& config, const std::array<const char*, 2>& names);
void writeExperts(const LlamaConfig& config, Json& json, const std::array<const char*, 2>& names);
/// The value of a field that no setting holds.
bool flagOf(const Json& json, const char* name);
int64_t countOf(const Json& json, const char* name, int64_t fallback, int64_t least);

} // namespace ingot::models
