#include "models/family/huggingface.h"

#include <ingot/models/gpt.h>

namespace ingot::models {
namespace {

WeightTable weightsOf(const GptConfig& config) {
  const int64_t width = config.width;
  const int64_t hidden = config.hiddenUnits();
  constexpr bool kBias = true;
  constexpr bool kTransposed = true;
  return {.prefix = "transformer.",
          .blocks = config.layers,
          .tiedHead = config.tiedHead,
          .layers = {
              {"tokens", {{"wte", {config.vocab, width}}}},
              {"positions", {{"wpe", {config.seq, width}}}},
              {"block/*/norm1", {{"h.*.ln_1", {width}}}, kBias},
              {"block/*/attn/qkv", {{"h.*.attn.c_attn", {width, 3 * width}}}, kBias, kTransposed},
              {"block/*/attn/out", {{"h.*.attn.c_proj", {width, width}}}, kBias, kTransposed},
              {"block/*/norm2", {{"h.*.ln_2", {width}}}, kBias},
              {"block/*/mlp/up", {{"h.*.mlp.c_fc", {width, hidden}}}, kBias, kTransposed},
              {"block/*/mlp/down", {{"h.*.mlp.c_proj", {hidden, width}}}, kBias, kTransposed},
              {"norm", {{"ln_f", {width}}}, kBias}}};
}

/// The names that other families use, which override GPT-2's own.
const std::vector<Alias> kAliases = {{"layers", "num_hidden_layers"},
                                     {"heads", "num_attention_heads"},
                                     {"width", "hidden_size"},
                                     {"seq", "max_position_embeddings"}};

void read(const Json& json, GptConfig& config) {
  require(json, "add_cross_attention", false);
  readFields(aliased(config.table(), kAliases), json);
  config.activation = readActivation(json, "activation_function", "gelu_new");
}

void write(GptConfig& config, Json& json) {
  for (const Alias& alias : kAliases)
    json.erase(alias.json);
  writeActivation(config.activation, json, "activation_function");
}

} // namespace

Format gptFormat() {
  return define({"gpt", {{"gpt2", "GPT2LMHeadModel"}}}, read, write, weightsOf);
}

} // namespace ingot::models
