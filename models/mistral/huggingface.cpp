// Mistral; Ministral, whose layers need not all have the window; and Mixtral.

#include "models/llama/huggingface.h"

namespace ingot::models {
namespace {

constexpr Alias kWindow = {"sliding_window", "sliding_window"};
constexpr std::array kExpertCounts = {"num_local_experts", "num_experts"};

/// transformers loads a Mistral with "layer_types" as a Ministral.
void readMistral(const Json& json, LlamaConfig& config) {
  readRope(json, config);
  readLayerTypes(json, config, [](int64_t /*layer*/) { return true; });
}

void writeMinistral(const LlamaConfig& config, Json& json) {
  writeRope(config, json);
  writeLayerTypes(config, json);
  // transformers builds the window's mask even if no layer uses it.
  json.emplace("sliding_window", json.at(kLongestSeq));
}

void readMixtral(const Json& json, LlamaConfig& config) {
  readRope(json, config);
  readExperts(json, config, kExpertCounts);
}

void writeMixtral(const LlamaConfig& config, Json& json) {
  writeRope(config, json);
  writeExperts(config, json, kExpertCounts);
}

WeightTable weightsOf(const LlamaConfig& config) {
  WeightTable table = decoderWeights(config, {"block_sparse_moe", {"w1", "w3", "w2"}});
  if (config.experts > 0)
    table.spellings = {{".mlp.", ".block_sparse_moe."}};
  return table;
}

} // namespace

Format mistralFormat() {
  const Json all = {
      {"intermediate_size", 14336}, {"num_key_value_heads", 8}, {kLongestSeq, 131072}};
  Json dense = all;
  dense["sliding_window"] = 4096;
  Json mixtral = all;
  mixtral.update({{"rms_norm_eps", 1e-5}, {"rope_theta", 1e6}, {"num_local_experts", 8}});
  return decoderFormat("mistral",
                       {{.type = {"mistral", "MistralForCausalLM", dense},
                         .fields = {kWindow},
                         .read = readMistral,
                         .write = writeRope},
                        {.type = {"ministral", "MinistralForCausalLM", dense},
                         .fields = {kWindow},
                         .read = readMistral,
                         .write = writeMinistral},
                        {.type = {"mixtral", "MixtralForCausalLM", mixtral},
                         .fixed = {{"renormalize", "always"}},
                         .fields = {kWindow, {"router_jitter", "router_jitter_noise"}},
                         .read = readMixtral,
                         .write = writeMixtral}},
                       weightsOf);
}

} // namespace ingot::models
