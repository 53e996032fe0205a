// Mistral: Llama's decoder, in which attention may see a sliding window of tokens. Mixtral has
// experts.

#include "models/llama/decoder.h"

namespace ingot::models {
namespace {

LlamaConfig mistral(LlamaConfig config, int64_t window) {
  config.slidingWindow = window;
  return config;
}

LlamaConfig mixtral(LlamaConfig config) {
  config.experts = 8;
  config.dropless = config.pooledBalance = true;
  config.renormalize = Renormalize::always;
  return config;
}

} // namespace

Family mistralFamily() {
  // layers, heads, kv_heads, width, hidden, vocab, seq, batch, dropout, rope_base
  return decoderFamily(
      "mistral", {{"mistral-tiny", mistral({4, 4, 2, 128, 352, 256, 64, 12}, 32)},
                  {"mistral-7b", mistral({32, 32, 8, 4096, 14336, 32000, 8192, 1}, 4096)},
                  {"mixtral-tiny", mixtral({4, 4, 2, 128, 128, 256, 64, 12})},
                  {"mixtral-8x7b", mixtral({32, 32, 8, 4096, 14336, 32000, 8192, 1, 0, 1e6})}});
}

} // namespace ingot::models
