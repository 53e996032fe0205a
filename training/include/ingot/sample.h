#pragma once

#include <ingot/decoder.h>
#include <ingot/tokenizer.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

struct SampleOptions {
  /// How many tokens to draw.
  int64_t tokens = 100;
  /// Divides the logits; 0 always takes the likeliest token.
  double temperature = 1;
  /// Draws among only the likeliest so many; 0: all.
  int64_t topK = 0;
  /// Draws among only the tokens below this, for a model with more than its data uses; 0: all.
  int64_t vocabulary = 0;
  uint64_t seed = 0;
  /// A token that ends the sample early, and is left out of it: `Tokenizer::endOfText`.
  std::optional<int32_t> stop = {};
  /// Further such tokens: `Tokenizer::stops`.
  std::vector<int32_t> stops = {};
  /// So many of the prompt's first tokens stay in view when the text outgrows the model's context:
  /// those of `Tokenizer::prefix`.
  int64_t keep = 0;
  /// Of the tokens that `topK` leaves, draws among only the fewest likeliest whose probabilities
  /// add up to this, after the temperature.
  double topP = 1;
  /// Gets each new token of each prompt as it is drawn, and returns whether that sample goes on.
  std::function<bool(size_t prompt, int32_t token)> onToken = {};
  /// For text: any of these ends a sample, and is left out of it, wherever the tokens divide it.
  std::vector<std::string> stopTexts = {};
  /// For text: gets a sample piece by piece, in whole characters, once they are sure to stay.
  std::function<void(size_t prompt, std::string_view piece)> onText = {};
};

/// Continues `prompt`, of 1 to `Decoder::context` tokens, and returns the new tokens. The model
/// sees the latest so many, so past the context each token costs a whole pass.
std::vector<int32_t> sample(Decoder& decoder, std::span<const int32_t> prompt,
                            const SampleOptions& options = {});
/// The same with a decoder of its own, whose cache starts empty.
std::vector<int32_t> sample(Trainer& model, std::span<const int32_t> prompt,
                            const SampleOptions& options = {});
/// Continues prompts of any lengths, `Decoder::batch` at a time. A prompt's random numbers follow
/// from the seed and its place in the list.
std::vector<std::vector<int32_t>> sampleBatch(Decoder& decoder,
                                              const std::vector<std::vector<int32_t>>& prompts,
                                              const SampleOptions& options = {});

/// The ids of a prompt, after the tokenizer's prefix; without a tokenizer, its bytes. An empty
/// prompt stands for a newline.
std::vector<int32_t> promptTokens(const std::string& prompt,
                                  const std::optional<Tokenizer>& tokenizer);
/// `sample` from text to text. The tokenizer decides `vocabulary` and `keep`, and adds its `stops`.
std::string sampleText(Trainer& model, const std::string& prompt,
                       const std::optional<Tokenizer>& tokenizer, SampleOptions options = {});
/// The same from ids, which are the whole prompt.
std::string sampleText(Decoder& decoder, std::span<const int32_t> prompt,
                       const Tokenizer& tokenizer, SampleOptions options = {});
std::vector<std::string> sampleTexts(Decoder& decoder, const std::vector<std::string>& prompts,
                                     const std::optional<Tokenizer>& tokenizer,
                                     SampleOptions options = {});

} // namespace ingot
