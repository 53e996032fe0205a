// Sampling from text to text: the tokenizer's rules, stop texts and streaming.

#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"

#include <ingot/sample.h>

#include <algorithm>
#include <utility>

namespace ingot {

namespace {

/// A sample's text as it grows.
class GrowingText {
public:
  explicit GrowingText(const std::vector<std::string>& stops) : stops_(&stops) {}

  /// Returns false if a stop text has ended it.
  bool add(std::string_view bytes) {
    text += bytes;
    size_t end = std::string::npos;
    for (const std::string& stop : *stops_)
      end = std::min(end, text.find(stop, released_));
    text.resize(std::min(end, text.size()));
    return end == std::string::npos;
  }

  /// What is new since the last release. Unless the text is complete, that is without the start of
  /// a character or of a stop text.
  std::string_view release(bool isComplete) {
    size_t end = released_;
    while (end < text.size()) {
      const size_t step = isComplete ? text.size() - end : settledBytes(end);
      if (step == 0)
        break;
      end += step;
    }
    const size_t begin = std::exchange(released_, end);
    return std::string_view(text).substr(begin, end - begin);
  }

  std::string text;

private:
  /// The bytes of the character at `start`, or 0 if later tokens may yet complete it or cut it off.
  size_t settledBytes(size_t start) const {
    constexpr size_t kLongestCharacter = 4;
    const std::string_view rest = std::string_view(text).substr(start);
    size_t bytes = rest.size() >= kLongestCharacter ? 1 : 0;
    if (validLength(rest.substr(0, kLongestCharacter)) > 0)
      bytes = firstCharacter(rest).bytes;
    for (size_t skipped = 0; skipped < bytes; ++skipped) {
      if (std::ranges::any_of(*stops_, [&](const std::string& stop) {
            return stop.starts_with(rest.substr(skipped));
          }))
        return 0;
    }
    return bytes;
  }

  const std::vector<std::string>* stops_;
  size_t released_ = 0;
};

std::vector<std::string> continueIds(Decoder& decoder,
                                     const std::vector<std::vector<int32_t>>& prompts,
                                     const std::optional<Tokenizer>& tokenizer,
                                     SampleOptions options) {
  options.vocabulary = tokenizer ? tokenizer->vocabulary() : kByteValues;
  if (tokenizer) {
    std::ranges::copy(tokenizer->stops(), std::back_inserter(options.stops));
    options.keep = std::ssize(tokenizer->prefix());
  }
  const std::vector<std::string> stops = std::exchange(options.stopTexts, {});
  if (std::ranges::any_of(stops, &std::string::empty))
    refuse("a stop text cannot be empty");

  std::vector texts(prompts.size(), GrowingText(stops));
  const auto release = [&, onText = std::exchange(options.onText, {})](size_t prompt,
                                                                       bool isComplete) {
    if (const std::string_view piece = texts[prompt].release(isComplete); onText && !piece.empty())
      onText(prompt, piece);
  };
  const auto onToken = std::exchange(options.onToken, {});
  options.onToken = [&](size_t prompt, int32_t token) {
    const bool goesOn = texts[prompt].add(tokenizer ? tokenizer->decode({&token, 1})
                                                    : std::string(1, static_cast<char>(token)));
    release(prompt, !goesOn);
    return (!onToken || onToken(prompt, token)) && goesOn;
  };
  sampleBatch(decoder, prompts, options);

  std::vector<std::string> samples;
  for (size_t prompt = 0; prompt < texts.size(); ++prompt) {
    release(prompt, true);
    samples.push_back(std::move(texts[prompt].text));
  }
  return samples;
}

} // namespace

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

std::vector<std::string> sampleTexts(Decoder& decoder, const std::vector<std::string>& prompts,
                                     const std::optional<Tokenizer>& tokenizer,
                                     SampleOptions options) {
  std::vector<std::vector<int32_t>> ids;
  ids.reserve(prompts.size());
  for (const std::string& prompt : prompts)
    ids.push_back(promptTokens(prompt, tokenizer));
  return continueIds(decoder, ids, tokenizer, std::move(options));
}

std::string sampleText(Decoder& decoder, std::span<const int32_t> prompt,
                       const Tokenizer& tokenizer, SampleOptions options) {
  return continueIds(decoder, {{prompt.begin(), prompt.end()}}, tokenizer, std::move(options))
      .front();
}

std::string sampleText(Trainer& model, const std::string& prompt,
                       const std::optional<Tokenizer>& tokenizer, SampleOptions options) {
  Decoder decoder(model);
  return sampleTexts(decoder, {prompt}, tokenizer, std::move(options)).front();
}

} // namespace ingot
