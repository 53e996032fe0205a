#include "models/llama/decoder.h"

namespace ingot::models {
namespace {

Task taskOf(Inputs& in, const LlamaConfig& config) {
  const auto [ids, labels, documents] = in.text(config.batch, config.seq, config.vocab);
  const auto [logits, balancingLoss] = llama(in.root(), ids, documents, config, kOwnLines);
  const Tensor entropy = crossEntropy(logits, labels);
  if (!balancingLoss.defined())
    return {logits, entropy};
  // Without the balancing loss, an evaluation's loss can be compared with any other model's.
  return {logits, where(in.root().training(), entropy + balancingLoss, entropy)};
}

} // namespace

LlamaConfig llamaPreset(std::string_view name) { return ZooModel(name).config<LlamaConfig>(); }

LlamaResult llama(const Scope& scope, const Tensor& ids, const LlamaConfig& config, Here here) {
  return llama(scope, ids, Tensor(), config, here);
}

Family decoderFamily(std::string_view name, const std::vector<Preset<LlamaConfig>>& presets) {
  return define({.name = name, .isLanguageModel = true}, taskOf, presets);
}

Family llamaFamily() {
  // layers, heads, kv_heads, width, hidden, vocab, seq, batch, dropout, rope_base
  const LlamaConfig tiny = {4, 4, 2, 128, 352, 256, 64, 12};
  const LlamaConfig llama3 = {32, 32, 8, 4096, 14336, 128256, 8192, 1, 0, 500000};
  const LlamaConfig large = {80, 64, 8, 8192, 28672, 128256, 8192, 1, 0, 500000};
  const LlamaConfig largest = {126, 128, 8, 16384, 53248, 128256, 8192, 1, 0, 500000};
  LlamaConfig smol = {30, 9, 3, 576, 1536, 49152, 256, 2, 0, 100000};
  LlamaConfig moe = {4, 4, 0, 128, 128, 256, 64, 12};
  smol.tiedHead = true;
  moe.experts = 8;
  return decoderFamily("llama", {{"llama-tiny", tiny},
                                 {"smollm2-135m", smol},
                                 {"llama-8b", llama3},
                                 {"llama-70b", large},
                                 {"llama-405b", largest},
                                 {"moe-tiny", moe}});
}

} // namespace ingot::models
