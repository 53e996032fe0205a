// Qwen3, and Qwen3-MoE.

#include "models/llama/huggingface.h"

#include <algorithm>

namespace ingot::models {
namespace {

constexpr std::array kExpertCounts = {"num_experts", "num_local_experts"};
constexpr const char* kDenseLayers = "mlp_only_layers";

void readDense(const Json& json, LlamaConfig& config) {
  readRope(json, config);
  readQwenWindows(json, config);
}

void writeDense(const LlamaConfig& config, Json& json) {
  writeRope(config, json);
  writeQwenWindows(config, json);
}

void readMixture(const Json& json, LlamaConfig& config) {
  readRope(json, config);
  // All layers have the window, whatever "max_window_layers" says.
  if (flagOf(json, "use_sliding_window"))
    config.slidingWindow = countOf(json, "sliding_window", 0, 1);
  readExperts(json, config, kExpertCounts);
  config.expertHidden = countOf(json, "moe_intermediate_size", 0, 1);
  config.renormalize = flagOf(json, "norm_topk_prob") ? Renormalize::always : Renormalize::never;
  const int64_t step = countOf(json, "decoder_sparse_step", 1, 1);
  const Json dense = has(json, kDenseLayers) ? json.at(kDenseLayers) : Json::array();
  if (!dense.is_array() || !std::ranges::all_of(dense, &Json::is_number_integer))
    refuseField(json, kDenseLayers, "a list of whole numbers");
  config.expertLayers = patternOf(config.layers, [&](int64_t layer) {
    return (layer + 1) % step == 0 && std::ranges::count(dense, Json(layer)) == 0;
  });
}

void writeMixture(const LlamaConfig& config, Json& json) {
  writeDense(config, json);
  json.erase("layer_types");
  writeExperts(config, json, kExpertCounts);
  json["moe_intermediate_size"] = config.unitsOfExpert();
  json["norm_topk_prob"] = config.renormalizes();
  json["decoder_sparse_step"] = 1;
  Json& dense = json[kDenseLayers] = Json::array();
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    if (!config.hasExperts(layer))
      dense.push_back(layer);
  }
}

} // namespace

Format qwen3Format() {
  const Json all = {{"vocab_size", 151936}, {kLongestSeq, 32768}, {"sliding_window", 4096}};
  Json dense = all;
  dense.update({{"intermediate_size", 22016},
                {"num_key_value_heads", 32},
                {"head_dim", 128},
                {"max_window_layers", 28}});
  Json mixture = all;
  mixture.update({{"hidden_size", 2048},
                  {"intermediate_size", 6144},
                  {"num_hidden_layers", 24},
                  {"num_key_value_heads", 4},
                  {"moe_intermediate_size", 768},
                  {"num_experts_per_tok", 8},
                  {"num_experts", 128}});
  const Metadata fixed = {{"qk_norm", "true"}};
  return decoderFormat("qwen3",
                       {{.type = {"qwen3", "Qwen3ForCausalLM", dense},
                         .fixed = fixed,
                         .fields = {kQkvBias, kOutBias},
                         .read = readDense,
                         .write = writeDense},
                        {.type = {"qwen3_moe", "Qwen3MoeForCausalLM", mixture},
                         .fixed = fixed,
                         .fields = {kQkvBias, kOutBias},
                         .read = readMixture,
                         .write = writeMixture}},
                       decoderWeights);
}

} // namespace ingot::models
