#include "runtime/base/random.h"
#include "runtime/base/refuse.h"

#include <ingot/sample.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ingot {

namespace {

using Tokens = std::vector<int32_t>;

/// The tokens from the likeliest down, sorted only as far as they are asked for. A tie goes to the
/// lower token.
class Ranking {
public:
  explicit Ranking(std::span<const float> logits) : logits_(logits), tokens_(logits.size()) {
    std::iota(tokens_.begin(), tokens_.end(), 0);
  }

  int32_t operator[](int64_t rank) {
    constexpr int64_t kGrowth = 8;
    if (rank >= sorted_) {
      const int64_t end = std::min(std::ssize(tokens_), kGrowth * (rank + kGrowth));
      std::ranges::partial_sort(tokens_.begin() + sorted_, tokens_.begin() + end, tokens_.end(), {},
                                [&](int32_t token) { return std::pair(-logits_[token], token); });
      sorted_ = end;
    }
    return tokens_[rank];
  }

private:
  std::span<const float> logits_;
  Tokens tokens_;
  int64_t sorted_ = 0;
};

/// The token that `uniform`, in [0, 1), picks.
int32_t draw(std::span<const float> logits, const SampleOptions& options, double uniform) {
  if (options.vocabulary > 0 && options.vocabulary < std::ssize(logits))
    logits = logits.first(options.vocabulary);
  if (std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); }))
    throw Error("cannot sample: the model's logits hold NaN");
  const auto best = std::ranges::max_element(logits);
  if (options.temperature == 0 || std::isinf(*best))
    return static_cast<int32_t>(best - logits.begin());

  Ranking ranking(logits);
  const auto weightOf = [&](int64_t token) {
    return std::exp((logits[token] - double{*best}) / options.temperature);
  };
  const bool takesAll = options.topK == 0 || options.topK >= std::ssize(logits);
  const int64_t count = takesAll ? std::ssize(logits) : options.topK;
  double total = 0;
  for (int64_t i = 0; i < count; ++i)
    total += weightOf(takesAll ? i : ranking[i]);
  // The first rank at which the weights add up to `mass`, and their sum there.
  const auto reach = [&](double mass) {
    int64_t rank = 0;
    double sum = weightOf(ranking[0]);
    while (sum < mass && rank + 1 < count && weightOf(ranking[rank + 1]) > 0)
      sum += weightOf(ranking[++rank]);
    return std::pair(rank, sum);
  };
  if (options.topP < 1)
    total = reach(options.topP * total).second;
  return ranking[reach(uniform * total).first];
}

void check(const Decoder& decoder, const std::vector<Tokens>& prompts,
           const SampleOptions& options) {
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    refuse("the temperature must be finite and at least 0, not {}", options.temperature);
  if (options.tokens < 0 || options.topK < 0 || options.vocabulary < 0 || options.keep < 0)
    refuse("tokens, topK, vocabulary and keep cannot be negative");
  if (!(options.topP >= 0 && options.topP <= 1))
    refuse("topP must be from 0 to 1, not {}", options.topP);
  if (!options.stopTexts.empty() || options.onText)
    refuse("stopTexts and onText need a tokenizer; call sampleText or sampleTexts");
  for (const Tokens& prompt : prompts) {
    if (prompt.empty())
      refuse("sampling needs a prompt of at least one token");
    if (std::ssize(prompt) > decoder.context())
      refuse("the prompt has {} tokens, and the model takes at most {}; shorten it", prompt.size(),
             decoder.context());
  }
}

/// Continues the prompts from `first` on, as many as the decoder takes together.
void sampleGroup(Decoder& decoder, const std::vector<Tokens>& prompts, size_t first,
                 const SampleOptions& options, std::vector<Tokens>& samples) {
  const size_t count = std::min<size_t>(decoder.batch(), prompts.size() - first);
  const auto own = std::span(prompts).subspan(first, count);
  // What the model sees of each text.
  std::vector<Tokens> views(own.begin(), own.end());
  std::vector<bool> isOpen(count, true);
  const RandomStream random(options.seed);
  for (int64_t drawn = 0; drawn < options.tokens && std::ranges::count(isOpen, true) > 0; ++drawn) {
    const std::span<const float> logits = decoder.logits(views);
    const size_t vocabulary = logits.size() / count;
    for (size_t row = 0; row < count; ++row) {
      if (!isOpen[row])
        continue;
      const size_t number = first + row;
      const int32_t token = draw(logits.subspan(row * vocabulary, vocabulary), options,
                                 random.uniform((number << 32U) + drawn));
      if (token == options.stop || std::ranges::count(options.stops, token) > 0) {
        isOpen[row] = false;
        continue;
      }
      samples[number].push_back(token);
      isOpen[row] = !options.onToken || options.onToken(number, token);
      Tokens& view = views[row];
      view.push_back(token);
      if (std::ssize(view) > decoder.context())
        view.erase(view.begin() +
                   std::min({options.keep, std::ssize(own[row]), decoder.context() - 1}));
    }
  }
}

} // namespace

std::vector<Tokens> sampleBatch(Decoder& decoder, const std::vector<Tokens>& prompts,
                                const SampleOptions& options) {
  check(decoder, prompts, options);
  std::vector<Tokens> samples(prompts.size());
  for (size_t first = 0; first < prompts.size(); first += decoder.batch())
    sampleGroup(decoder, prompts, first, options, samples);
  return samples;
}

Tokens sample(Decoder& decoder, std::span<const int32_t> prompt, const SampleOptions& options) {
  return sampleBatch(decoder, {Tokens(prompt.begin(), prompt.end())}, options).front();
}

Tokens sample(Trainer& model, std::span<const int32_t> prompt, const SampleOptions& options) {
  Decoder decoder(model);
  return sample(decoder, prompt, options);
}

} // namespace ingot
