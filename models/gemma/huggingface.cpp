// Gemma 2, Gemma 3, and the language model of a Gemma 3 that also reads images.

#include "models/llama/huggingface.h"

#include "runtime/base/json.h"
#include "training/huggingface/shards.h"
#include "training/text/tokenizer_files.h"

namespace ingot::models {
namespace {

constexpr const char* kRopeParameters = "rope_parameters";
constexpr const char* kWindowBase = "rope_local_base_freq";

void readShared(const Json& json, LlamaConfig& config, int64_t windowPeriod) {
  require(json, "use_bidirectional_attention", false);
  config.slidingWindow = countOf(json, "sliding_window", 0, 1);
  readLayerTypes(json, config, [&](int64_t layer) { return (layer + 1) % windowPeriod != 0; });
}

void writeShared(const LlamaConfig& config, Json& json) {
  writeRope(config, json);
  writeLayerTypes(config, json);
  json.emplace("query_pre_attn_scalar", config.sizeOfHead());
  // transformers builds the window's mask even if no layer uses it.
  if (config.slidingWindow > 0)
    json["sliding_window"] = config.slidingWindow;
}

void readGemma2(const Json& json, LlamaConfig& config) {
  readShared(json, config, 2);
  readRope(json, config);
}

/// A type of layer's "rope_parameters", whose base is by default the field `base`.
Json ropeOfLayers(const Json& json, const char* type, const char* base) {
  const Json& all = member(json, kRopeParameters);
  if (!all.is_null() && !all.is_object())
    refuseField(json, kRopeParameters, "an object");
  require(all, "rope_type", "default");
  Json rope = has(all, type) ? all.at(type) : Json::object();
  if (!rope.is_object())
    refuseField(all, type, "an object");
  if (!has(rope, "rope_theta"))
    rope["rope_theta"] = member(json, base);
  return rope;
}

/// Layers with a window have rotary positions of their own. "rope_scaling" is for the others.
void readGemma3(const Json& json, LlamaConfig& config) {
  readShared(json, config, countOf(json, "sliding_window_pattern", 6, 1));
  Json flat = json;
  flat[kRopeParameters] = ropeOfLayers(json, "full_attention", "rope_theta");
  flat["rope_theta"] = flat[kRopeParameters]["rope_theta"];
  readRope(flat, config);

  flat[kRopeParameters] = ropeOfLayers(json, "sliding_attention", kWindowBase);
  flat.erase("rope_scaling");
  LlamaConfig window;
  readRope(flat, window);
  if (window.ropeScaling != RopeScaling::none && window.ropeScaling != RopeScaling::linear)
    refuseField(json.at(kRopeParameters), "sliding_attention",
                "the types default and linear there");
  config.windowRopeBase = window.ropeBase;
  config.windowRopeFactor = window.ropeFactor;
}

void writeGemma3(const LlamaConfig& config, Json& json) {
  writeShared(config, json);
  json["attn_logit_softcapping"] = nullptr;
  if (config.windowRopeBase > 0)
    json[kWindowBase] = config.windowRopeBase;
  // The older fields, which every version reads, cannot say this.
  if (config.windowRopeFactor != 1)
    json[kRopeParameters] = {
        {"full_attention", {{"rope_type", "default"}, {"rope_theta", config.ropeBase}}},
        {"sliding_attention",
         {{"rope_type", "linear"},
          {"factor", config.windowRopeFactor},
          {"rope_theta", config.windowRopeBase}}}};
}

Json languageModelIn(const Json& json) {
  Json text = has(json, "text_config") ? json.at("text_config") : Json::object();
  if (!text.is_object())
    refuseField(json, "text_config", "an object");
  text["model_type"] = "gemma3_text";
  // The head is the outer model's, which caps no logits.
  text["tie_word_embeddings"] = json.value("tie_word_embeddings", Json(true));
  text["final_logit_softcapping"] = nullptr;
  text.emplace("bos_token_id", 2);
  text.emplace("eos_token_id", 1);
  if (has(json, "eos_token_id"))
    text["eos_token_id"] = json.at("eos_token_id");
  return text;
}

WeightTable weightsOf(const LlamaConfig& config) {
  WeightTable table = decoderWeights(config);
  table.spellings = {{"model.language_model.", ""}, {"language_model.", ""}};
  table.foreignModules = {"vision_tower", "multi_modal_projector"};
  return table;
}

} // namespace

Format gemmaFormat() {
  const Json all = {{"hidden_size", 2304},
                    {"intermediate_size", 9216},
                    {"num_hidden_layers", 26},
                    {"num_attention_heads", 8},
                    {"num_key_value_heads", 4},
                    {"head_dim", 256},
                    {"hidden_activation", "gelu_pytorch_tanh"},
                    {"pad_token_id", 0},
                    {"tie_word_embeddings", true},
                    {"query_pre_attn_scalar", 256},
                    {"sliding_window", 4096}};
  Json second = all;
  second.update({{"vocab_size", 256000},
                 {kLongestSeq, 8192},
                 {"final_logit_softcapping", 30.0},
                 {"attn_logit_softcapping", 50.0}});
  Json third = all;
  third.update(
      {{"vocab_size", 262208}, {kLongestSeq, 131072}, {"rope_theta", 1e6}, {kWindowBase, 1e4}});

  DecoderType gemma2 = {.type = {"gemma2", "Gemma2ForCausalLM", second},
                        .fixed = {{"branch_norms", "true"},
                                  {"zero_centered_gain", "true"},
                                  {"scaled_embedding", "true"},
                                  {"fp32_residuals", "true"}},
                        .fields = {kQkvBias,
                                   kOutBias,
                                   {"score_scalar", "query_pre_attn_scalar"},
                                   {"logit_softcap", "final_logit_softcapping"}},
                        .activationField = "hidden_activation",
                        .read = readGemma2,
                        .write = writeShared};
  DecoderType gemma3 = gemma2;
  gemma3.type = {"gemma3_text", "Gemma3ForCausalLM", third};
  gemma3.fixed["qk_norm"] = "true";
  gemma3.read = readGemma3;
  gemma3.write = writeGemma3;
  // Gemma 3 has this field too, and transformers ignores it there.
  gemma2.fields.push_back({"attention_softcap", "attn_logit_softcapping"});
  const DecoderType withImages = {.type = {.name = "gemma3",
                                           .architecture = "Gemma3ForConditionalGeneration",
                                           .languageModelIn = languageModelIn}};
  Format format = decoderFormat("gemma", {gemma2, gemma3, withImages}, weightsOf);
  format.weightsOf = [ofText = format.weightsOf](const Pretrained& model) {
    WeightTable table = ofText(model);
    if (member(objectIn(model.files, kConfigName), "model_type") == "gemma3")
      table.modulePrefix = "model.language_model.";
    return table;
  };
  return format;
}

} // namespace ingot::models
