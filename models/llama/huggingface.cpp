// Llama, and Qwen2, which has biases on its queries, keys and values.

#include "runtime/base/refuse.h"
#include "training/huggingface/family.h"
#include "training/huggingface/rope.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace ingot::pretrained {

namespace {

/// Positions have no weights, and few machines could train on a model's longest sequences.
constexpr int64_t kSuggestedSeq = 1024;

constexpr std::array<Field, 9> fieldsOf(bool isQwen) {
  return {{
      {"num_hidden_layers", "layers", Kind::size, 32},
      {"num_attention_heads", "heads", Kind::size, 32},
      {"hidden_size", "width", Kind::size, 4096},
      {"intermediate_size", "hidden", Kind::size, isQwen ? 22016.0 : 11008.0},
      {"vocab_size", "vocab", Kind::size, isQwen ? 151936.0 : 32000.0},
      {"attention_dropout", "dropout_attention", Kind::probability, 0},
      {"rms_norm_eps", "epsilon", Kind::positive, 1e-6},
      {"initializer_range", "init_std", Kind::positive, 0.02},
      {"tie_word_embeddings", "tied_head", Kind::toggle, 0},
  }};
}

constexpr auto kHeadFields = std::to_array<Field>({
    {"num_key_value_heads", "kv_heads", Kind::size, 0},
    {"head_dim", "head_size", Kind::size, 0},
});

/// transformers' Llama has no dropout on its residual branches, and passes this over.
constexpr Field kResidualDropout = {"ingot_residual_dropout", "dropout", Kind::probability, 0};

/// Qwen2 has none of these.
constexpr auto kBiasFields = std::to_array<Field>({
    {"attention_bias", "qkv_bias", Kind::toggle, 0},
    {"attention_bias", "out_bias", Kind::toggle, 0},
    {"mlp_bias", "mlp_bias", Kind::toggle, 0},
});

int64_t sizeOf(const Json& config, const char* name, double fallback) {
  Metadata settings;
  const Field field = {name, name, Kind::size, fallback};
  readFields({&field, 1}, config, settings);
  return wholeOf(settings, name);
}

int64_t longestSeq(const Json& config) {
  return sizeOf(config, "max_position_embeddings",
                textOf(config, "model_type", "") == "qwen2" ? 32768 : 2048);
}

int64_t kvHeadsOf(const Metadata& settings) {
  const int64_t named = wholeOf(settings, "kv_heads");
  return named > 0 ? named : wholeOf(settings, "heads");
}

int64_t headSizeOf(const Metadata& settings) {
  const int64_t named = wholeOf(settings, "head_size");
  return named > 0 ? named
                   : wholeOf(settings, "width") / std::max<int64_t>(wholeOf(settings, "heads"), 1);
}

/// Published configurations switch windows on for layers that the model does not have.
void requireFullAttention(const Json& config, int64_t layers) {
  if (has(config, "layer_types")) {
    const Json& types = config.at("layer_types");
    if (std::count(types.begin(), types.end(), "full_attention") != layers)
      refuseField(config, "layer_types", "\"full_attention\" in every layer");
  } else if (!config.value("sliding_window", Json(1)).is_null() &&
             config.value("max_window_layers", Json(28)) < layers) {
    require(config, "use_sliding_window", false);
  }
}

/// As in Python, a negative one counts from the end.
int64_t padTokenOf(const Json& config, int64_t vocab) {
  if (!has(config, "pad_token_id"))
    return -1;
  const Json& id = config.at("pad_token_id");
  if (!id.is_number_integer() || id < -vocab || id >= vocab)
    refuseField(config, "pad_token_id", fmt::format("one of the {} tokens", vocab));
  return (id.get<int64_t>() + vocab) % vocab;
}

Metadata read(const Json& config) {
  const bool isQwen = textOf(config, "model_type", "") == "qwen2";
  Metadata settings = {{"experts", "0"}};
  readFields({&kResidualDropout, 1}, config, settings);
  readFields(fieldsOf(isQwen), config, settings);
  readFields(kHeadFields, config, settings);
  if (isQwen) {
    settings.insert({{"qkv_bias", "true"}, {"out_bias", "false"}, {"mlp_bias", "false"}});
    requireFullAttention(config, wholeOf(settings, "layers"));
  } else {
    readFields(kBiasFields, config, settings);
  }
  if (wholeOf(settings, "head_size") * wholeOf(settings, "heads") == wholeOf(settings, "width"))
    settings["head_size"] = "0";
  if (textOf(config, "hidden_act", "silu") != "swish")
    require(config, "hidden_act", "silu");
  readRope(config, longestSeq(config), settings);
  settings["seq"] = fmt::to_string(std::min(longestSeq(config), kSuggestedSeq));
  settings["pad_token"] = fmt::to_string(padTokenOf(config, wholeOf(settings, "vocab")));
  return settings;
}

void write(const Metadata& settings, Json& config) {
  if (wholeOf(settings, "experts") > 0)
    refuse("neither Llama nor Qwen2 has experts");
  const bool isQwen = isOn(settings, "qkv_bias") != isOn(settings, "out_bias");
  if (isQwen && (isOn(settings, "out_bias") || isOn(settings, "mlp_bias")))
    refuse("Llama has qkv_bias and out_bias both or neither, and Qwen2 has qkv_bias alone");

  config["max_position_embeddings"] =
      std::max(wholeOf(settings, "seq"), has(config, "model_type") ? longestSeq(config) : 0);
  config["model_type"] = isQwen ? "qwen2" : "llama";
  config["architectures"] = {isQwen ? "Qwen2ForCausalLM" : "LlamaForCausalLM"};
  config["hidden_act"] = "silu";
  writeFields(fieldsOf(isQwen), settings, config);
  writeFields(kHeadFields, settings, config);
  config.erase(kResidualDropout.name);
  if (numberOf(settings, kResidualDropout.setting) > 0)
    writeFields({&kResidualDropout, 1}, settings, config);
  config["num_key_value_heads"] = kvHeadsOf(settings);
  config.erase("layer_types");
  if (isQwen)
    config["use_sliding_window"] = false;
  else
    writeFields(kBiasFields, settings, config);
  writeRope(settings, config);
  const int64_t pad = wholeOf(settings, "pad_token");
  config["pad_token_id"] = pad < 0 ? Json() : Json(pad);
}

void forEachWeight(const Metadata& settings, const WeightVisitor& visit) {
  const int64_t width = wholeOf(settings, "width");
  const int64_t hidden = wholeOf(settings, "hidden");
  const int64_t vocab = wholeOf(settings, "vocab");
  const int64_t queries = wholeOf(settings, "heads") * headSizeOf(settings);
  const int64_t keys = kvHeadsOf(settings) * headSizeOf(settings);

  visit({kTokensPath, {{"model.embed_tokens.weight", {vocab, width}}}});
  for (int64_t layer = 0; layer < wholeOf(settings, "layers"); ++layer) {
    const std::string path = fmt::format("block/{}/", layer);
    const std::string name = fmt::format("model.layers.{}.", layer);
    const auto linear = [&](const std::string& own, const std::vector<Part>& layers,
                            std::string_view biasSetting) {
      Weight weight = {path + own + "/weight"};
      Weight bias = {path + own + "/bias"};
      for (const auto& [part, shape] : layers) {
        weight.parts.push_back({name + part + ".weight", shape});
        bias.parts.push_back({name + part + ".bias", {shape[0]}});
      }
      visit(weight);
      if (isOn(settings, biasSetting))
        visit(bias);
    };
    visit({path + "norm1/gain", {{name + "input_layernorm.weight", {width}}}});
    linear("attn/qkv",
           {{"self_attn.q_proj", {queries, width}},
            {"self_attn.k_proj", {keys, width}},
            {"self_attn.v_proj", {keys, width}}},
           "qkv_bias");
    linear("attn/out", {{"self_attn.o_proj", {width, queries}}}, "out_bias");
    visit({path + "norm2/gain", {{name + "post_attention_layernorm.weight", {width}}}});
    linear("mlp/gate", {{"mlp.gate_proj", {hidden, width}}}, "mlp_bias");
    linear("mlp/up", {{"mlp.up_proj", {hidden, width}}}, "mlp_bias");
    linear("mlp/down", {{"mlp.down_proj", {width, hidden}}}, "mlp_bias");
  }
  visit({"norm/gain", {{"model.norm.weight", {width}}}});
  if (!isOn(settings, "tied_head"))
    visit({"head/weight", {{kHeadName, {vocab, width}}}});
}

} // namespace

const Family& llamaFamily() {
  static const Family kFamily = {"llama", {"llama", "qwen2"}, "model.",  read,
                                 write,   forEachWeight,      longestSeq};
  return kFamily;
}

} // namespace ingot::pretrained
