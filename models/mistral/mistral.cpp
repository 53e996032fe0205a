#include "models/llama/decoder.h"

#include <ingot/models/mistral.h>

namespace ingot::models {
namespace {

Task taskOf(Inputs& in, const MistralConfig& config) {
  const LlamaConfig& sizes = config.decoder;
  const auto [ids, labels, documents] = in.text(sizes.batch, sizes.seq, sizes.vocab);
  const Tensor logits = mistral(in.root(), ids, documents, config, kOwnLines);
  return {logits, crossEntropy(logits, labels)};
}

} // namespace

Tensor mistral(const Scope& scope, const Tensor& ids, const Tensor& documents,
               const MistralConfig& config, Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  if (config.decoder.experts > 0)
    site.fail("mistral has no experts");
  const auto addWindow = [&](int64_t /*layer*/, nn::SelfAttentionOptions& attention) {
    attention.window = config.slidingWindow;
  };
  return decoder(site, scope, ids, documents, config.decoder, addWindow).logits;
}

Family mistralFamily() {
  // layers, heads, kv_heads, width, hidden, vocab, seq, batch; sliding_window
  return define({.name = "mistral", .isLanguageModel = true}, taskOf,
                {{"mistral-tiny", {{4, 4, 2, 128, 352, 256, 64, 12}, 32}},
                 {"mistral-7b", {{32, 32, 8, 4096, 14336, 32000, 8192, 1}, 4096}}});
}

} // namespace ingot::models
