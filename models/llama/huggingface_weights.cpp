// The tensors of a folder that make up Llama's decoder.

#include "models/llama/huggingface.h"

namespace ingot::models {
namespace {

std::vector<Layer> attentionLayers(const LlamaConfig& config) {
  const int64_t width = config.width;
  const int64_t size = config.sizeOfHead();
  const int64_t queries = config.heads * size;
  const int64_t keys = config.keyValueHeads() * size;
  std::vector<Layer> layers = {
      {"block/*/norm1", {{"layers.*.input_layernorm", {width}}}},
      {"block/*/attn/qkv",
       {{"layers.*.self_attn.q_proj", {queries, width}},
        {"layers.*.self_attn.k_proj", {keys, width}},
        {"layers.*.self_attn.v_proj", {keys, width}}},
       config.qkvBias},
      {"block/*/attn/out", {{"layers.*.self_attn.o_proj", {width, queries}}}, config.outBias}};
  if (config.fusedProjections)
    layers[1].parts = {{"layers.*.self_attn.qkv_proj", {queries + (2 * keys), width}}};
  if (config.qkNorm) {
    layers.push_back({"block/*/attn/q_norm", {{"layers.*.self_attn.q_norm", {size}}}});
    layers.push_back({"block/*/attn/k_norm", {{"layers.*.self_attn.k_norm", {size}}}});
  }
  return layers;
}

/// Gemma gives the name of Llama's second norm to the one that ends its attention.
std::vector<Layer> laterNorms(const LlamaConfig& config) {
  const Shape width = {config.width};
  if (!config.branchNorms)
    return {{"block/*/norm2", {{"layers.*.post_attention_layernorm", width}}}};
  return {{"block/*/attn_norm", {{"layers.*.post_attention_layernorm", width}}},
          {"block/*/norm2", {{"layers.*.pre_feedforward_layernorm", width}}},
          {"block/*/mlp_norm", {{"layers.*.post_feedforward_layernorm", width}}}};
}

std::vector<Layer> mlpLayers(const LlamaConfig& config) {
  const int64_t width = config.width;
  const int64_t hidden = config.hidden;
  const bool bias = config.mlpBias;
  const Layer down = {"block/*/mlp/down", {{"layers.*.mlp.down_proj", {width, hidden}}}, bias};
  if (config.fusedProjections)
    return {{"block/*/mlp/gate_up", {{"layers.*.mlp.gate_up_proj", {2 * hidden, width}}}, bias},
            down};
  return {{"block/*/mlp/gate", {{"layers.*.mlp.gate_proj", {hidden, width}}}, bias},
          {"block/*/mlp/up", {{"layers.*.mlp.up_proj", {hidden, width}}}, bias},
          down};
}

std::vector<Layer> mixtureLayers(const LlamaConfig& config, const ExpertNames& names) {
  const int64_t count = config.experts;
  const int64_t width = config.width;
  const int64_t hidden = config.unitsOfExpert();
  const std::string module = "layers.*." + names.mixture;
  const auto layer = [&](const std::string& path, const std::string& name, const Shape& shape,
                         const Stack& stack) {
    return Layer{.path = "block/*/moe/experts/" + path,
                 .parts = {{module + ".experts.#." + name, shape, stack}},
                 .experts = count};
  };
  const std::string gateUp = module + ".experts.gate_up_proj";
  const Shape both = {count, 2 * hidden, width};
  return {{"block/*/moe/gate", {{module + ".gate", {count, width}}}},
          layer("gate", names.layers[0], {hidden, width}, {gateUp, both}),
          layer("up", names.layers[1], {hidden, width}, {gateUp, both, hidden * width}),
          layer("down", names.layers[2], {width, hidden},
                {module + ".experts.down_proj", {count, width, hidden}})};
}

} // namespace

WeightTable decoderWeights(const LlamaConfig& config, const ExpertNames& experts) {
  WeightTable table = {"model.",
                       config.layers,
                       config.tiedHead,
                       {{"tokens", {{"embed_tokens", {config.vocab, config.width}}}}}};
  const auto add = [&](const std::vector<Layer>& layers,
                       const std::function<bool(int64_t)>& isIn = {}) {
    for (const Layer& layer : layers)
      table.layers.emplace_back(layer).isIn = isIn;
  };
  add(attentionLayers(config));
  add(laterNorms(config));
  add(mlpLayers(config), [config](int64_t block) { return !config.hasExperts(block); });
  if (config.experts > 0)
    add(mixtureLayers(config, experts),
        [config](int64_t block) { return config.hasExperts(block); });
  add({{"norm", {{"norm", {config.width}}}}});
  return table;
}

} // namespace ingot::models
