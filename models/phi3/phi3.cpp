// Phi-3 and Phi-4: Llama's decoder with one layer for the MLP's gate and up.

#include "models/llama/decoder.h"

namespace ingot::models {

Family phi3Family() {
  // layers, heads, kv_heads, width, hidden, vocab, seq, batch
  LlamaConfig tiny = {4, 4, 2, 128, 352, 256, 64, 12};
  LlamaConfig mini = {32, 32, 0, 3072, 8192, 32064, 4096, 1};
  tiny.fusedProjections = mini.fusedProjections = true;
  tiny.ropeShare = 0.75;
  mini.slidingWindow = 2047;
  return decoderFamily("phi3", {{"phi3-tiny", tiny}, {"phi3-mini", mini}});
}

} // namespace ingot::models
