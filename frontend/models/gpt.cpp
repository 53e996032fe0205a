#include <fmt/core.h>
#include <ingot/error.h>
#include <ingot/functions.h>
#include <ingot/init.h>
#include <ingot/models/gpt.h>
#include <ingot/nn.h>

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

namespace ingot::models {
namespace {

constexpr double kInitStd = 0.02;
constexpr int64_t kMlpRatio = 4;
/// Token ids and positions are i32.
constexpr int64_t kLargestSize = std::numeric_limits<int32_t>::max();

struct Preset {
  std::string_view name;
  GptConfig config;
};

constexpr std::array<Preset, 4> kPresets{{
    // layers, heads, width, vocab, seq, batch, dropout
    {"gpt-tiny", {4, 4, 128, 256, 64, 12, 0}},
    {"gpt-baby", {6, 6, 384, 256, 256, 4, 0.2}},
    {"gpt2", {12, 12, 768, 50257, 1024, 1, 0}},
    {"layer-126m", {1, 12, 768, 256, 2048, 1, 0.1}},
}};

struct SizeField {
  std::string_view name;
  int64_t GptConfig::* member;
};

constexpr std::array<SizeField, 6> kSizes{{
    {"layers", &GptConfig::layers},
    {"heads", &GptConfig::heads},
    {"width", &GptConfig::width},
    {"vocab", &GptConfig::vocab},
    {"seq", &GptConfig::seq},
    {"batch", &GptConfig::batch},
}};

template <class Table> std::string listNames(const Table& table) {
  std::string names;
  for (const auto& entry : table)
    names += fmt::format("{}{}", names.empty() ? "" : ", ", entry.name);
  return names;
}

template <class Number> std::optional<Number> parse(std::string_view text) {
  Number number{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || stop != text.data() + text.size())
    return std::nullopt;
  return number;
}

int64_t checkedSize(std::string_view name, std::optional<int64_t> size, std::string_view text) {
  if (size && *size >= 1 && *size <= kLargestSize)
    return *size;
  throw InputError(
      fmt::format("{} must be a whole number from 1 to {}, but is '{}'", name, kLargestSize, text));
}

double checkedDropout(std::optional<double> dropout, std::string_view text) {
  if (dropout && *dropout >= 0 && *dropout < 1)
    return *dropout;
  throw InputError(fmt::format("dropout must be a number in [0, 1), but is '{}'", text));
}

void check(const GptConfig& config) {
  for (const auto& [name, member] : kSizes)
    checkedSize(name, config.*member, std::to_string(config.*member));
  checkedDropout(config.dropout, fmt::format("{}", config.dropout));
  if (config.width % config.heads != 0)
    throw InputError(fmt::format("a width of {} cannot be split into {} heads: change one of them",
                                 config.width, config.heads));
}

/// [batch, time, width] -> the same.
Tensor block(const Scope& scope, Tensor x, const GptConfig& config) {
  // The residual stream sums 2 * layers branches, and should start with the variance of one.
  const double outInitStd = kInitStd / std::sqrt(2 * static_cast<double>(config.layers));
  const Tensor attended = nn::selfAttention(scope / "attn", nn::layerNorm(scope / "norm1", x),
                                            {.heads = config.heads,
                                             .causal = true,
                                             .dropout = config.dropout,
                                             .initStd = kInitStd,
                                             .outInitStd = outInitStd});
  x += nn::dropout(scope / "dropout1", attended, config.dropout);
  const Tensor mixed =
      nn::mlp(scope / "mlp", nn::layerNorm(scope / "norm2", x), kMlpRatio * config.width,
              {.initStd = kInitStd, .outInitStd = outInitStd});
  return x + nn::dropout(scope / "dropout2", mixed, config.dropout);
}

} // namespace

void GptConfig::set(std::string_view key, std::string_view value) {
  if (key == "dropout") {
    dropout = checkedDropout(parse<double>(value), value);
    return;
  }
  for (const auto& [name, member] : kSizes) {
    if (name == key) {
      this->*member = checkedSize(name, parse<int64_t>(value), value);
      return;
    }
  }
  throw InputError(
      fmt::format("unknown setting '{}'; a GPT has: {}, dropout", key, listNames(kSizes)));
}

GptConfig gptPreset(std::string_view name) {
  for (const Preset& preset : kPresets)
    if (preset.name == name)
      return preset.config;
  throw InputError(fmt::format("unknown model '{}'; choose from: {}", name, listNames(kPresets)));
}

Tensor gpt(const Scope& scope, const Tensor& ids, const GptConfig& config, Here here) {
  const CallSite site(scope, here);
  check(config);
  if (ids.dtype() != i32 || ids.rank() != 2 || ids.size(1) > config.seq)
    site.fail(fmt::format("gpt needs i32 [batch, time] with a time of at most {}, but got {} {}",
                          config.seq, toString(ids.dtype()), toString(ids.shape())));

  const Initializer gaussian = init::normal(kInitStd);
  const Tensor tokens =
      parallelize((scope / "tokens").parameter("weight", {config.vocab, config.width}, gaussian),
                  {.padded = true});
  const Tensor positions =
      (scope / "positions").parameter("weight", {config.seq, config.width}, gaussian);

  Tensor x = take(tokens, ids) + slice(positions, 0, 0, ids.size(1));
  x = nn::dropout(scope / "dropout", x, config.dropout);
  for (int64_t layer = 0; layer < config.layers; ++layer)
    x = block(scope / "block" / layer, x, config);
  return nn::linear(nn::layerNorm(scope / "norm", x), tokens);
}

} // namespace ingot::models
