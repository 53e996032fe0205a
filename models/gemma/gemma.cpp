// Gemma 2 and 3: Llama's decoder with GeGLU, a norm at both ends of each branch, and a window in
// most layers. Gemma 2 caps its scores and logits, and Gemma 3 has norms of its queries and keys.

#include "models/llama/decoder.h"

namespace ingot::models {
namespace {

LlamaConfig gemma(LlamaConfig config, int64_t headSize, int64_t window) {
  config.epsilon = 1e-6;
  config.headSize = headSize;
  config.slidingWindow = window;
  config.activation = nn::Activation::gelu;
  config.tiedHead = config.branchNorms = config.zeroCenteredGain = config.scaledEmbedding = true;
  // The gains that end the branches take a trained model's residual stream beyond f16's range.
  config.fp32Residuals = true;
  return config;
}

LlamaConfig gemma2(LlamaConfig config) {
  config.windowLayers = "10";
  config.attentionSoftcap = 50;
  config.logitSoftcap = 30;
  return config;
}

LlamaConfig gemma3(LlamaConfig config, std::string_view windowLayers) {
  config.windowLayers = windowLayers;
  config.ropeBase = 1e6;
  config.windowRopeBase = 1e4;
  config.qkNorm = true;
  return config;
}

} // namespace

Family gemmaFamily() {
  // layers, heads, kv_heads, width, hidden, vocab, seq, batch; head_size, sliding_window
  const LlamaConfig tiny = gemma({4, 4, 2, 128, 352, 256, 64, 12}, 0, 32);
  return decoderFamily(
      "gemma",
      {{"gemma2-tiny", gemma2(tiny)},
       {"gemma2-2b", gemma2(gemma({26, 8, 4, 2304, 9216, 256000, 2048, 1}, 256, 4096))},
       {"gemma3-tiny", gemma3(tiny, "10")},
       {"gemma3-1b", gemma3(gemma({26, 4, 1, 1152, 6912, 262144, 2048, 1}, 256, 512), "111110")}});
}

} // namespace ingot::models
