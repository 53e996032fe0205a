// GPT-2

#include "runtime/base/refuse.h"
#include "training/huggingface/family.h"

#include <algorithm>
#include <array>

namespace ingot::pretrained {

namespace {

constexpr int64_t kMlpRatio = 4;

constexpr auto kFields = std::to_array<Field>({
    {"n_layer", "layers", Kind::size, 12},
    {"n_head", "heads", Kind::size, 12},
    {"n_embd", "width", Kind::size, 768},
    {"n_inner", "hidden", Kind::size, 0},
    {"vocab_size", "vocab", Kind::size, 50257},
    {"n_positions", "seq", Kind::size, 1024},
    {"resid_pdrop", "dropout", Kind::probability, 0.1},
    {"embd_pdrop", "dropout_embedding", Kind::probability, 0.1},
    {"attn_pdrop", "dropout_attention", Kind::probability, 0.1},
    {"layer_norm_epsilon", "epsilon", Kind::positive, 1e-5},
    {"initializer_range", "init_std", Kind::positive, 0.02},
    {"tie_word_embeddings", "tied_head", Kind::toggle, 1},
    {"scale_attn_weights", "scale_by_size", Kind::toggle, 1},
    {"scale_attn_by_inverse_layer_idx", "scale_by_layer", Kind::toggle, 0},
});

/// The names that other families use, which override GPT-2's own.
constexpr auto kAliases = std::to_array<Field>({
    {"num_hidden_layers", "layers", Kind::size, 0},
    {"num_attention_heads", "heads", Kind::size, 0},
    {"hidden_size", "width", Kind::size, 0},
    {"max_position_embeddings", "seq", Kind::size, 0},
});

struct Activation {
  std::string_view name;
  std::string_view setting;
};

constexpr auto kActivations = std::to_array<Activation>({
    {"gelu_new", "gelu"},
    {"gelu_pytorch_tanh", "gelu"},
    {"gelu_fast", "gelu"},
    {"gelu", "gelu_erf"},
    {"relu", "relu"},
});

Metadata read(const Json& config) {
  require(config, "add_cross_attention", false);
  Metadata settings;
  readFields(kFields, config, settings);
  for (const Field& alias : kAliases) {
    if (has(config, alias.name))
      readFields({&alias, 1}, config, settings);
  }
  const auto* activation = std::ranges::find(
      kActivations, textOf(config, "activation_function", "gelu_new"), &Activation::name);
  if (activation == kActivations.end())
    refuseField(config, "activation_function",
                "gelu_new, gelu_pytorch_tanh, gelu_fast, gelu and relu");
  settings["activation"] = activation->setting;
  return settings;
}

void write(const Metadata& settings, Json& config) {
  config["model_type"] = "gpt2";
  config["architectures"] = {"GPT2LMHeadModel"};
  writeFields(kFields, settings, config);
  for (const Field& alias : kAliases)
    config.erase(alias.name);
  const std::string& name = settingOf(settings, "activation");
  const auto* activation = std::ranges::find(kActivations, name, &Activation::setting);
  if (activation == kActivations.end())
    refuse("GPT-2 has no activation '{}'", name);
  config["activation_function"] = activation->name;
}

void forEachWeight(const Metadata& settings, const WeightVisitor& visit) {
  const int64_t width = wholeOf(settings, "width");
  const int64_t vocab = wholeOf(settings, "vocab");
  const int64_t named = wholeOf(settings, "hidden");
  const int64_t hidden = named > 0 ? named : kMlpRatio * width;
  const auto norm = [&](const std::string& path, const std::string& name) {
    visit({path + "/gain", {{name + ".weight", {width}}}});
    visit({path + "/bias", {{name + ".bias", {width}}}});
  };
  const auto linear = [&](const std::string& path, const std::string& name, int64_t inputs,
                          int64_t outputs) {
    visit({path + "/weight", {{name + ".weight", {inputs, outputs}}}, /*isTransposed=*/true});
    visit({path + "/bias", {{name + ".bias", {outputs}}}});
  };

  visit({kTokensPath, {{"transformer.wte.weight", {vocab, width}}}});
  visit({"positions/weight", {{"transformer.wpe.weight", {wholeOf(settings, "seq"), width}}}});
  for (int64_t layer = 0; layer < wholeOf(settings, "layers"); ++layer) {
    const std::string path = fmt::format("block/{}/", layer);
    const std::string name = fmt::format("transformer.h.{}.", layer);
    norm(path + "norm1", name + "ln_1");
    linear(path + "attn/qkv", name + "attn.c_attn", width, 3 * width);
    linear(path + "attn/out", name + "attn.c_proj", width, width);
    norm(path + "norm2", name + "ln_2");
    linear(path + "mlp/up", name + "mlp.c_fc", width, hidden);
    linear(path + "mlp/down", name + "mlp.c_proj", hidden, width);
  }
  norm("norm", "transformer.ln_f");
  if (!isOn(settings, "tied_head"))
    visit({"head/weight", {{kHeadName, {vocab, width}}}});
}

} // namespace

const Family& gptFamily() {
  static const Family kFamily = {"gpt", {"gpt2"}, "transformer.", read, write, forEachWeight};
  return kFamily;
}

} // namespace ingot::pretrained
