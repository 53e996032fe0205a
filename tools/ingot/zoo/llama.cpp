#include "tools/ingot/zoo/decoder.h"

#include <ingot/functions.h>
#include <ingot/models/llama.h>

namespace ingot::cli {

namespace {

class Llama final : public Decoder<models::LlamaConfig> {
public:
  using Decoder::Decoder;

  Metadata settings() const override { return config().settings(); }

  Tensor loss(Graph& graph) const override {
    const auto [scores, balancingLoss] = models::llama(
        graph.root(), tokens(graph, "ids", config().batch), documents(graph), config());
    const Tensor entropy = crossEntropy(scores, tokens(graph, "labels", config().batch));
    // An evaluation's loss can be compared with any other model's.
    return balancingLoss.defined()
               ? where(graph.root().training(), entropy + balancingLoss, entropy)
               : entropy;
  }

protected:
  Tensor forward(const Scope& scope, const Tensor& ids, const Tensor& documents,
                 const models::LlamaConfig& config) const override {
    return models::llama(scope, ids, documents, config).logits;
  }
};

} // namespace

Family llamaFamily() {
  return {"llama",
          {"llama-tiny", "smollm2-135m", "llama-8b", "moe-tiny"},
          [](std::string_view preset) -> std::unique_ptr<Model> {
            return std::make_unique<Llama>(models::llamaPreset(preset));
          }};
}

} // namespace ingot::cli
