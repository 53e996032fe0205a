// Llama, and Qwen2, which has biases on its queries, keys and values.

#include "models/llama/huggingface.h"

#include "runtime/base/refuse.h"

#include <algorithm>

namespace ingot::models {
namespace {

/// Positions have no weights, and few machines could train on a model's longest sequences.
constexpr int64_t kSuggestedSeq = 1024;
constexpr const char* kLongestSeq = "max_position_embeddings";
constexpr const char* kOriginalSeq = "original_max_position_embeddings";

/// By RopeScaling: the "rope_type" and its fields. A field without a default must be given.
using Scaling = std::pair<std::string_view, std::vector<Alias>>;
const std::vector<Scaling> kScalings = {
    {"default", {}},
    {"linear", {{"rope_factor", "factor"}}},
    {"llama3",
     {{"rope_factor", "factor"},
      {"rope_original_seq", kOriginalSeq},
      {"rope_slow_turns", "low_freq_factor"},
      {"rope_fast_turns", "high_freq_factor"}}},
    {"yarn",
     {{"rope_factor", "factor"},
      {"rope_original_seq", kOriginalSeq},
      {"rope_slow_turns", "beta_slow", "1"},
      {"rope_fast_turns", "beta_fast", "32"}}},
};

void readScaling(const Json& rope, LlamaConfig& config) {
  const char* typeField = has(rope, "rope_type") ? "rope_type" : "type";
  const auto scaling =
      std::ranges::find(kScalings, textOf(rope, typeField, "default"), &Scaling::first);
  if (scaling == kScalings.end())
    refuseField(rope, typeField, "default, linear, llama3 and yarn");
  require(rope, "partial_rotary_factor", 1);
  require(rope, "truncate", true);
  for (const char* name : {"attention_factor", "mscale", "mscale_all_dim", "full_attention"})
    require(rope, name, nullptr);
  for (const Alias& field : scaling->second) {
    if (!field.jsonDefault && !has(rope, field.json))
      refuse(R"(the type "{}" needs "{}")", scaling->first, field.json);
  }
  config.ropeScaling = static_cast<RopeScaling>(scaling - kScalings.begin());
  readFields(aliased(config.table(), scaling->second), rope);
  readFields(aliased(config.table(), {{"rope_base", "rope_theta"}}), rope);
}

/// From "rope_scaling" or, since transformers 5, "rope_parameters".
void readRope(const Json& json, LlamaConfig& config) {
  require(json, "partial_rotary_factor", 1);
  require(json, "rope_interleaved", false);
  require(json, "use_mrope", false);
  const bool isOld = has(json, "rope_scaling") && !json.at("rope_scaling").empty();
  const char* name = isOld ? "rope_scaling" : "rope_parameters";
  Json rope = has(json, name) ? json.at(name) : Json::object();
  if (!rope.is_object())
    refuseField(json, name, "an object");
  if (has(json, kOriginalSeq))
    rope[kOriginalSeq] = json.at(kOriginalSeq);
  else if (!has(rope, kOriginalSeq))
    rope[kOriginalSeq] = longestSeq(json);
  try {
    readScaling(rope, config);
  } catch (const InputError& error) {
    refuse("in \"{}\", {}", name, error.what());
  }
}

/// As "rope_scaling", which every version reads.
void writeRope(LlamaConfig& config, Json& json) {
  const auto& [type, fields] = kScalings.at(static_cast<size_t>(config.ropeScaling));
  json.erase("rope_parameters");
  json.erase(kOriginalSeq);
  Json& rope = json["rope_scaling"] = fields.empty() ? Json() : Json{{"rope_type", type}};
  writeFields(aliased(config.table(), fields), rope);
}

/// As in Python, a negative id counts from the end.
int64_t padTokenOf(const Json& json, int64_t vocab) {
  if (!has(json, "pad_token_id"))
    return -1;
  const Json& id = json.at("pad_token_id");
  if (!id.is_number_integer() || id < -vocab || id >= vocab)
    refuseField(json, "pad_token_id", fmt::format("one of the {} tokens", vocab));
  return (id.get<int64_t>() + vocab) % vocab;
}

/// Published configurations of Qwen2 switch windows on for layers that the model does not have.
void requireFullAttention(const Json& json, int64_t layers) {
  if (has(json, "layer_types")) {
    const Json& types = json.at("layer_types");
    if (std::count(types.begin(), types.end(), "full_attention") != layers)
      refuseField(json, "layer_types", "\"full_attention\" in every layer");
  } else if (!json.value("sliding_window", Json(1)).is_null() &&
             json.value("max_window_layers", Json(28)) < layers) {
    require(json, "use_sliding_window", false);
  }
}

void read(const Json& json, LlamaConfig& config) {
  if (json.at("model_type") == "qwen2") {
    config.qkvBias = true;
    config.outBias = config.mlpBias = false;
    requireFullAttention(json, config.layers);
  }
  readDecoder(json, config);
}

void write(LlamaConfig& config, Json& json) {
  if (config.experts > 0)
    refuse("neither Llama nor Qwen2 has experts");
  writeDecoder(config, json);
  if (config.qkvBias == config.outBias)
    return;
  if (config.outBias || config.mlpBias)
    refuse("Llama has qkv_bias and out_bias both or neither, and Qwen2 has qkv_bias alone");
  json["model_type"] = "qwen2";
  json["use_sliding_window"] = false;
  json.erase("attention_bias");
  json.erase("mlp_bias");
}

} // namespace

WeightTable decoderWeights(const LlamaConfig& config) {
  const int64_t width = config.width;
  const int64_t hidden = config.hidden;
  const int64_t queries = config.heads * config.sizeOfHead();
  const int64_t keys = config.keyValueHeads() * config.sizeOfHead();
  const bool mlpBias = config.mlpBias;
  return {"model.",
          config.layers,
          config.tiedHead,
          {{"tokens", {{"embed_tokens", {config.vocab, width}}}},
           {"block/*/norm1", {{"layers.*.input_layernorm", {width}}}},
           {"block/*/attn/qkv",
            {{"layers.*.self_attn.q_proj", {queries, width}},
             {"layers.*.self_attn.k_proj", {keys, width}},
             {"layers.*.self_attn.v_proj", {keys, width}}},
            config.qkvBias},
           {"block/*/attn/out", {{"layers.*.self_attn.o_proj", {width, queries}}}, config.outBias},
           {"block/*/norm2", {{"layers.*.post_attention_layernorm", {width}}}},
           {"block/*/mlp/gate", {{"layers.*.mlp.gate_proj", {hidden, width}}}, mlpBias},
           {"block/*/mlp/up", {{"layers.*.mlp.up_proj", {hidden, width}}}, mlpBias},
           {"block/*/mlp/down", {{"layers.*.mlp.down_proj", {width, hidden}}}, mlpBias},
           {"norm", {{"norm", {width}}}}}};
}

int64_t longestSeq(const Json& json) {
  LlamaConfig config;
  readFields(aliased(config.table(), {{"seq", kLongestSeq, "2048"}}), json);
  return config.seq;
}

void readDecoder(const Json& json, LlamaConfig& config) {
  if (config.headSize * config.heads == config.width)
    config.headSize = 0;
  if (textOf(json, "hidden_act", "silu") != "swish")
    require(json, "hidden_act", "silu");
  readRope(json, config);
  config.seq = std::min(longestSeq(json), kSuggestedSeq);
  config.padToken = padTokenOf(json, config.vocab);
}

void writeDecoder(LlamaConfig& config, Json& json) {
  json[kLongestSeq] = std::max(config.seq, json.contains(kLongestSeq) ? longestSeq(json) : 0);
  json["hidden_act"] = "silu";
  json["num_key_value_heads"] = config.keyValueHeads();
  json["pad_token_id"] = config.padToken < 0 ? Json() : Json(config.padToken);
  json.erase("layer_types");
  // transformers has no dropout on the residual branches, and ignores this field.
  if (config.dropout == 0)
    json.erase("ingot_residual_dropout");
  writeRope(config, json);
}

Format llamaFormat() {
  const Json qwen = {{"intermediate_size", 22016}, {"vocab_size", 151936}, {kLongestSeq, 32768}};
  return define(
      {"llama",
       {{"llama", "LlamaForCausalLM", {{kLongestSeq, 2048}}}, {"qwen2", "Qwen2ForCausalLM", qwen}},
       longestSeq},
      read, write, decoderWeights);
}

} // namespace ingot::models
