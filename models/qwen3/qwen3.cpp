// Qwen3: Llama's decoder with a norm of each head's query and key, and perhaps experts.

#include "models/llama/decoder.h"

namespace ingot::models {
namespace {

LlamaConfig qwen3(LlamaConfig config, int64_t headSize) {
  config.ropeBase = 1e6;
  config.epsilon = 1e-6;
  config.headSize = headSize;
  config.qkNorm = true;
  return config;
}

} // namespace

Family qwen3Family() {
  // layers, heads, kv_heads, width, hidden, vocab, seq, batch
  const LlamaConfig tiny = qwen3({4, 4, 2, 128, 352, 256, 64, 12}, 0);
  LlamaConfig small = qwen3({28, 16, 8, 1024, 3072, 151936, 2048, 1}, 128);
  LlamaConfig moe = qwen3({48, 32, 4, 2048, 6144, 151936, 2048, 1}, 128);
  small.tiedHead = true;
  moe.experts = 128;
  moe.topK = 8;
  moe.expertHidden = 768;
  moe.dropless = moe.pooledBalance = true;
  moe.balanceWeight = 0.001;
  return decoderFamily("qwen3",
                       {{"qwen3-tiny", tiny}, {"qwen3-0.6b", small}, {"qwen3-30b-a3b", moe}});
}

} // namespace ingot::models
