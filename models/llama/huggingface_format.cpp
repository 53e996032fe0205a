// Reads and writes the config.json of any DecoderType.

#include "models/llama/huggingface.h"
#include "runtime/base/refuse.h"

#include <fmt/format.h>
#include <ingot/model_metadata.h>

#include <algorithm>

namespace ingot::models {
namespace {

/// Positions have no weights, and few machines could train on a model's longest sequences.
constexpr int64_t kSuggestedSeq = 1024;
/// Most types have no dropout on the residual branches, and transformers ignores this field.
constexpr const char* kResidualDropout = "ingot_residual_dropout";

/// As in Python, a negative id counts from the end.
int64_t padTokenOf(const Json& json, int64_t vocab) {
  if (!has(json, "pad_token_id"))
    return -1;
  const Json& id = json.at("pad_token_id");
  if (!id.is_number_integer() || id < -vocab || id >= vocab)
    refuseField(json, "pad_token_id", fmt::format("one of the {} tokens", vocab));
  return (id.get<int64_t>() + vocab) % vocab;
}

LlamaConfig read(const DecoderType& type, const Json& json) {
  LlamaConfig config;
  for (const auto& [key, value] : type.fixed)
    config.set(key, value);
  readFields(config.table(), json);
  readFields(aliased(config.table(), {{"dropout", kResidualDropout}}), json);
  readFields(aliased(config.table(), type.fields), json);
  if (config.headSize * config.heads == config.width)
    config.headSize = 0;
  config.activation = readActivation(json, type.activationField, "silu");
  config.seq = std::min(longestSeq(json), kSuggestedSeq);
  config.padToken = padTokenOf(json, config.vocab);
  type.read(json, config);
  return config;
}

Json written(const DecoderType& type, LlamaConfig config, const Json& source) {
  Json json = type.type.defaults;
  json.update(source);
  json["model_type"] = type.type.name;
  json[kLongestSeq] = std::max(config.seq, source.contains(kLongestSeq) ? longestSeq(source) : 0);
  writeFields(config.table(), json);
  writeFields(aliased(config.table(), type.fields), json);
  writeActivation(config.activation, json, type.activationField);
  json["num_key_value_heads"] = config.keyValueHeads();
  json["head_dim"] = config.sizeOfHead();
  json["pad_token_id"] = config.padToken < 0 ? Json() : Json(config.padToken);
  json.erase("layer_types");
  json.erase(kResidualDropout);
  if (config.dropout > 0 && std::ranges::count(type.fields, "dropout", &Alias::setting) == 0)
    json[kResidualDropout] = config.dropout;
  type.write(config, json);
  return json;
}

/// The settings that decide what a trained model computes, each in one spelling.
Metadata meaningOf(LlamaConfig config) {
  config.kvHeads = config.keyValueHeads();
  config.headSize = config.sizeOfHead();
  if (config.scoreScalar == config.headSize)
    config.scoreScalar = 0;
  config.windowLayers =
      patternOf(config.layers, [&](int64_t layer) { return config.hasWindow(layer); });
  config.expertLayers =
      patternOf(config.layers, [&](int64_t layer) { return config.hasExperts(layer); });
  config.expertHidden = config.unitsOfExpert();
  config.renormalize = config.renormalizes() ? Renormalize::always : Renormalize::never;

  Metadata settings = config.settings();
  const auto drop = [&](std::initializer_list<const char*> keys) {
    for (const char* key : keys)
      settings.erase(key);
  };
  // These matter only in training, or are written whenever `rope_scaling` reads them.
  drop({"capacity_factor", "dropless", "balance_weight", "pooled_balance", "router_jitter",
        "fp32_residuals", "rope_factor", "rope_original_seq", "rope_slow_turns", "rope_fast_turns",
        "rope_truncate", "rope_short_factors", "rope_long_factors"});
  if (config.windowLayers == "0")
    drop({"sliding_window", "window_rope_base"});
  if (config.windowLayers == "0" || config.windowRopeBase == 0)
    drop({"window_rope_factor"});
  if (config.expertLayers == "0")
    drop({"experts", "top_k", "expert_hidden", "renormalize"});
  std::erase_if(settings, [](const auto& setting) { return leavesWeightsAlone(setting.first); });
  return settings;
}

/// What `json` says otherwise than `config`, as KEY=VALUE.
std::vector<std::string> lostIn(const Json& json, const DecoderType& type,
                                const LlamaConfig& config) {
  const Metadata given = config.settings();
  const Metadata kept = meaningOf(read(type, json));
  std::vector<std::string> lost;
  for (const auto& [key, value] : meaningOf(config)) {
    if (!kept.contains(key) || kept.at(key) != value)
      lost.push_back(key + "=" + given.at(key));
  }
  return lost;
}

void write(std::vector<DecoderType> types, const LlamaConfig& config, Json& json) {
  const std::string source = textOf(json, "model_type", "");
  std::erase_if(types, [](const DecoderType& type) { return type.type.languageModelIn; });
  const auto own = std::ranges::find_if(
      types, [&](const DecoderType& type) { return type.type.name == source; });
  if (own != types.end())
    std::rotate(types.begin(), own, own + 1);
  std::vector<std::string> reasons;
  for (const DecoderType& type : types) {
    const Json candidate = written(type, config, json);
    try {
      const std::vector<std::string> lost = lostIn(candidate, type, config);
      if (lost.empty()) {
        json = candidate;
        return;
      }
      reasons.push_back(fmt::format("'{}' cannot have {}", type.type.name, fmt::join(lost, ", ")));
    } catch (const InputError& error) {
      reasons.push_back(fmt::format("for '{}', {}", type.type.name, error.what()));
    }
  }
  refuse("transformers has no such model: {}", fmt::to_string(fmt::join(reasons, "; ")));
}

} // namespace

int64_t longestSeq(const Json& json) {
  LlamaConfig config;
  readFields(aliased(config.table(), {{"seq", kLongestSeq, "2048"}}), json);
  return config.seq;
}

Format decoderFormat(std::string_view family, const std::vector<DecoderType>& types,
                     WeightTable (*weightsOf)(const LlamaConfig& config)) {
  Format format = {family, {}, longestSeq};
  std::ranges::transform(types, std::back_inserter(format.types), &DecoderType::type);
  format.read = [=](const Json& json) {
    const auto isNamed = [&](const DecoderType& own) {
      return own.type.name == textOf(json, "model_type", "");
    };
    return read(*std::ranges::find_if(types, isNamed), json).settings();
  };
  format.write = [=](const Pretrained& model, Json& json) {
    write(types, model.config<LlamaConfig>(), json);
  };
  format.weightsOf = [=](const Pretrained& model) {
    return weightsOf(model.config<LlamaConfig>());
  };
  return format;
}

} // namespace ingot::models
