#include "tools/ingot/model_choice.h"

#include <fmt/format.h>

namespace ingot::cli {

std::vector<Flag> modelFlags(ModelChoice& choice) {
  const auto addSetting = [&](const std::string& setting) { choice.settings.push_back(setting); };
  return {
      {"--model", "NAME|DIR",
       fmt::format("A Hugging Face folder, or {} (default: gpt-tiny)",
                   fmt::join(Model::presets(), ", ")),
       text(choice.name)},
      {"--set", "KEY=VALUE", "Overrides layers, heads, width, dropout...; repeatable", addSetting,
       Arity::repeated},
      tokenizerFlag(choice.tokenizer),
  };
}

std::vector<Flag> trainingFlags(ModelChoice& choice) {
  constexpr double kSmallestAlpha = 1e-6;
  return {
      {"--seq", "N", "Sequence length (default: the model's)", whole(choice.seq, 1)},
      {"--batch", "N", "Samples in a micro-batch (default: the model's)", whole(choice.batch, 1)},
      {"--documents", "", "Packs documents; train and eval tell this from their data",
       toggle(choice.documents), Arity::none},
      {"--from-scratch", "", "Takes a folder's model without its weights",
       toggle(choice.fromScratch), Arity::none},
      {"--lora", "RANK", "Freezes the model, and trains an adapter on each linear layer",
       whole(choice.loraRank, 1)},
      {"--lora-alpha", "X", "Scales the adapters by X / RANK (default: RANK)",
       real(choice.loraAlpha, kSmallestAlpha)},
  };
}

} // namespace ingot::cli
