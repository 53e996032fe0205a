#include "runtime/base/random.h"
#include "runtime/base/refuse.h"
#include "runtime/program/feeds.h"

#include <ingot/sample.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ingot {

namespace {

/// The `count` likeliest tokens, the likeliest first. A tie goes to the lower token.
std::vector<int32_t> likeliest(std::span<const float> logits, int64_t count) {
  std::vector<int32_t> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::sort(tokens, {}, [&](int32_t token) { return std::pair(-logits[token], token); });
  if (count > 0 && count < std::ssize(tokens))
    tokens.resize(count);
  return tokens;
}

/// The token that `uniform`, in [0, 1), picks.
int32_t draw(std::span<const float> logits, const SampleOptions& options, double uniform) {
  if (options.vocabulary > 0 && options.vocabulary < std::ssize(logits))
    logits = logits.first(options.vocabulary);
  if (std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); }))
    throw Error("cannot sample: the model's logits hold NaN");
  const std::vector<int32_t> tokens = likeliest(logits, options.topK);
  const double best = logits[tokens.front()];
  if (options.temperature == 0 || std::isinf(best))
    return tokens.front();

  std::vector<double> cumulative;
  cumulative.reserve(tokens.size());
  double total = 0;
  for (const int32_t token : tokens) {
    total += std::exp((logits[token] - best) / options.temperature);
    cumulative.push_back(total);
  }
  return tokens[std::ranges::lower_bound(cumulative, uniform * total) - cumulative.begin()];
}

size_t contextLength(const Program& program) {
  const std::vector<TensorInfo> inputs = program.inputs();
  const Shape& shape = findInput(inputs, "ids").shape;
  if (shape.size() != 2 || shape[0] != 1)
    refuse("sampling needs the input 'ids' to be [1,seq], not {}", toString(shape));
  return shape[1];
}

} // namespace

std::vector<int32_t> sample(Trainer& model, std::span<const int32_t> prompt,
                            const SampleOptions& options) {
  if (prompt.empty())
    refuse("sampling needs a prompt of at least one token");
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    refuse("the temperature must be finite and at least 0, not {}", options.temperature);
  if (options.tokens < 0 || options.topK < 0 || options.vocabulary < 0 || options.keep < 0)
    refuse("tokens, topK, vocabulary and keep cannot be negative");

  const RandomStream random(options.seed);
  std::vector<int32_t> text(prompt.begin(), prompt.end());
  // In a causal model, the padding after the text changes none of the text's logits.
  std::vector<int32_t> ids(contextLength(model.program()));
  if (prompt.size() > ids.size())
    refuse("the prompt has {} tokens, and the model takes at most {}; shorten it", prompt.size(),
           ids.size());
  const size_t kept = std::min({static_cast<size_t>(options.keep), prompt.size(), ids.size() - 1});
  std::ranges::copy(prompt.first(kept), ids.begin());
  for (int64_t drawn = 0; drawn < options.tokens; ++drawn) {
    const size_t length = std::min(text.size(), ids.size());
    std::ranges::copy(std::span(text).last(length - kept), ids.begin() + kept);
    const Outputs outputs = model.predict({{"ids", ids}});
    const auto logits = outputs.find("logits");
    if (logits == outputs.end() || logits->second.size() % ids.size() != 0)
      refuse("sampling needs the output 'logits' [1,{},vocab]", ids.size());
    const size_t vocabulary = logits->second.size() / ids.size();
    const auto last = std::span(logits->second).subspan((length - 1) * vocabulary, vocabulary);
    const int32_t token = draw(last, options, random.uniform(drawn));
    if (token == options.stop || std::ranges::count(options.stops, token) > 0)
      break;
    text.push_back(token);
  }
  return {text.begin() + std::ssize(prompt), text.end()};
}

std::vector<int32_t> promptTokens(const std::string& prompt,
                                  const std::optional<Tokenizer>& tokenizer) {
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

std::string sampleText(Trainer& model, const std::string& prompt,
                       const std::optional<Tokenizer>& tokenizer, SampleOptions options) {
  options.vocabulary = tokenizer ? tokenizer->vocabulary() : kByteValues;
  if (tokenizer) {
    std::ranges::copy(tokenizer->stops(), std::back_inserter(options.stops));
    options.keep = std::ssize(tokenizer->prefix());
  }
  const std::vector<int32_t> ids = sample(model, promptTokens(prompt, tokenizer), options);
  return tokenizer ? tokenizer->decode(ids) : std::string(ids.begin(), ids.end());
}

} // namespace ingot
