#include "tools/ingot/zoo/decoder.h"

#include <ingot/models/gpt.h>

namespace ingot::cli {

namespace {

class Gpt final : public Decoder<models::GptConfig> {
public:
  using Decoder::Decoder;

  Metadata settings() const override { return config().settings(); }

protected:
  Tensor forward(const Scope& scope, const Tensor& ids, const Tensor& documents,
                 const models::GptConfig& config) const override {
    return models::gpt(scope, ids, documents, config);
  }
};

} // namespace

Family gptFamily() {
  return {"gpt",
          {"gpt-tiny", "gpt-baby", "gpt2", "layer-126m"},
          [](std::string_view preset) -> std::unique_ptr<Model> {
            return std::make_unique<Gpt>(models::gptPreset(preset));
          }};
}

} // namespace ingot::cli
