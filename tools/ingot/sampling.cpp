#include "tools/ingot/sampling.h"

#include "runtime/base/unicode.h"

#include <fmt/core.h>
#include <ingot/sample.h>

#include <algorithm>
#include <vector>

namespace ingot::cli {

namespace {

constexpr double kDefaultTemperature = 0.8;

/// Without a prompt, the model starts on a fresh line.
std::vector<int32_t> promptTokens(const std::string& prompt, const MaybeTokenizer& tokenizer) {
  const std::string text = prompt.empty() ? "\n" : prompt;
  if (!tokenizer) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    return {bytes, bytes + text.size()};
  }
  std::vector<int32_t> tokens = tokenizer->lossless().encode(text);
  const std::vector<int32_t>& prefix = tokenizer->prefix();
  if (std::ranges::mismatch(prefix, tokens).in1 != prefix.end())
    tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
  return tokens;
}

int64_t contextOf(const SampleFlags& flags, const Model& model) {
  return flags.context ? *flags.context : model.pretrained().context();
}

} // namespace

FlagGroup SampleFlags::group(const Flag& length) {
  return {
      "Sampling",
      {
          length,
          {"--prompt", "TEXT", "What the sample starts with (default: a fresh line)", text(prompt)},
          {"--temperature", "X",
           fmt::format("0 takes the likeliest token (default: {})", kDefaultTemperature),
           real(temperature, 0)},
          {"--top-k", "N", "Draws among the N likeliest tokens (default: all)", whole(topK, 0)},
      }};
}

void SampleFlags::check(const Model& model) const {
  if (tokens == 0) {
    if (!prompt.empty() || temperature || topK)
      throw InputError("--prompt, --temperature and --top-k need --sample N");
    return;
  }
  model.needText("--sample");
  if (!model.tokenizerFault.empty())
    throw InputError(fmt::format("{}; to sample text, give a --tokenizer", model.tokenizerFault));
  const std::vector<int32_t> ids = promptTokens(prompt, model.tokenizer);
  if (ids.empty())
    throw InputError("the tokenizer has no token for any of the prompt; give another --prompt");
  if (const int32_t largest = std::ranges::max(ids); largest >= model.vocabulary())
    throw InputError(fmt::format("the prompt holds the {} {}, outside the model's vocabulary of "
                                 "{}; give another --prompt",
                                 model.tokenizer ? "token" : "byte", largest, model.vocabulary()));
  if (const int64_t most = contextOf(*this, model); std::ssize(ids) > most)
    throw InputError(fmt::format("the prompt has {} tokens, and {} is {}; shorten it", ids.size(),
                                 context ? "--seq" : "the model's context", most));
}

void SampleFlags::setWindow(Model& model) const {
  // Few lengths, so that the compile cache serves most prompts.
  constexpr int64_t kStep = 64;
  const int64_t reach = std::ssize(promptTokens(prompt, model.tokenizer)) + tokens;
  model.window = std::min(contextOf(*this, model), (reach + kStep - 1) / kStep * kStep);
  if (model.window > model.setting("seq"))
    model.set("seq", std::to_string(*model.window));
}

std::string sampleText(Trainer& sampler, const SampleFlags& flags, const Model& model,
                       uint64_t seed) {
  const MaybeTokenizer& tokenizer = model.tokenizer;
  SampleOptions options = {.tokens = flags.tokens,
                           .temperature = flags.temperature.value_or(kDefaultTemperature),
                           .topK = flags.topK.value_or(0),
                           .vocabulary = tokenizer ? tokenizer->vocabulary() : kByteValues,
                           .seed = seed};
  if (tokenizer) {
    options.stops = model.pretrained().stops(*tokenizer);
    options.keep = std::ssize(tokenizer->prefix());
  }
  const std::vector<int32_t> ids = sample(sampler, promptTokens(flags.prompt, tokenizer), options);
  return printable(flags.prompt +
                   (tokenizer ? tokenizer->decode(ids) : std::string(ids.begin(), ids.end())));
}

} // namespace ingot::cli
