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

LlamaResult llama(const Scope& scope, const Tensor& ids, const Tensor& documents,
                  const LlamaConfig& config, Here here) {
  const CallSite site(scope, here);
  return decoder(site, scope, ids, documents, config);
}

Family llamaFamily() {
  return define({.name = "llama", .isLanguageModel = true}, taskOf,
                {{"llama-tiny",
                  {.layers = 4,
                   .heads = 4,
                   .kvHeads = 2,
                   .width = 128,
                   .hidden = 352,
                   .vocab = 256,
                   .seq = 64,
                   .batch = 12}},
                 {"smollm2-135m",
                  {.layers = 30,
                   .heads = 9,
                   .kvHeads = 3,
                   .width = 576,
                   .hidden = 1536,
                   .vocab = 49152,
                   .seq = 256,
                   .batch = 2,
                   .ropeBase = 100000,
                   .tiedHead = true}},
                 {"llama-8b",
                  {.layers = 32,
                   .heads = 32,
                   .kvHeads = 8,
                   .width = 4096,
                   .hidden = 14336,
                   .vocab = 128256,
                   .seq = 8192,
                   .ropeBase = 500000}},
                 {"moe-tiny",
                  {.layers = 4,
                   .heads = 4,
                   .width = 128,
                   .hidden = 128,
                   .vocab = 256,
                   .seq = 64,
                   .batch = 12,
                   .experts = 8}}});
}

} // namespace ingot::models
