#pragma once

#include <ingot/tokenizer.h>
#include <ingot/trainer.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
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
};

/// Continues `prompt`, of 1 to seq tokens, and returns the new tokens. `model` is causal, with the
/// input "ids" [1, seq] and the output "logits" [1, seq, vocab]; it sees the latest seq tokens.
/// There is no KV cache, so each token costs a full forward pass.
std::vector<int32_t> sample(Trainer& model, std::span<const int32_t> prompt,
                            const SampleOptions& options = {});

/// The ids of a prompt, after the tokenizer's prefix; without a tokenizer, its bytes. An empty
/// prompt stands for a newline.
std::vector<int32_t> promptTokens(const std::string& prompt,
                                  const std::optional<Tokenizer>& tokenizer);
/// `sample` from text to text. The tokenizer decides `vocabulary` and `keep`, and adds its `stops`.
std::string sampleText(Trainer& model, const std::string& prompt,
                       const std::optional<Tokenizer>& tokenizer, SampleOptions options = {});

} // namespace ingot
