// Llama, and Qwen2, which has biases on its queries, keys and values, and may have windows.

#include "models/llama/huggingface.h"

namespace ingot::models {
namespace {

void readQwen2(const Json& json, LlamaConfig& config) {
  readRope(json, config);
  readQwenWindows(json, config);
}

void writeQwen2(const LlamaConfig& config, Json& json) {
  writeRope(config, json);
  writeQwenWindows(config, json);
  json.erase("attention_bias");
  json.erase("mlp_bias");
}

} // namespace

Format llamaFormat() {
  const Json qwen2 = {{"intermediate_size", 22016}, {"vocab_size", 151936},
                      {kLongestSeq, 32768},         {"num_key_value_heads", 32},
                      {"sliding_window", 4096},     {"max_window_layers", 28}};
  return decoderFormat("llama",
                       {{.type = {"llama", "LlamaForCausalLM", {{kLongestSeq, 2048}}},
                         .fields = {kQkvBias, kOutBias, {"mlp_bias", "mlp_bias"}},
                         .read = readRope,
                         .write = writeRope},
                        {.type = {"qwen2", "Qwen2ForCausalLM", qwen2},
                         .fixed = {{"qkv_bias", "true"}},
                         .read = readQwen2,
                         .write = writeQwen2}},
                       decoderWeights);
}

} // namespace ingot::models
