#include "tools/ingot/zoo/decoder.h"

#include <fmt/format.h>
#include <ingot/models/gpt.h>

namespace ingot::cli {

namespace {

class Gpt final : public Decoder<models::GptConfig> {
public:
  using Decoder::Decoder;

  Metadata settings() const override {
    const models::GptConfig& gpt = config();
    return {{"layers", fmt::to_string(gpt.layers)},  {"heads", fmt::to_string(gpt.heads)},
            {"width", fmt::to_string(gpt.width)},    {"vocab", fmt::to_string(gpt.vocab)},
            {"seq", fmt::to_string(gpt.seq)},        {"batch", fmt::to_string(gpt.batch)},
            {"dropout", fmt::to_string(gpt.dropout)}};
  }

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
