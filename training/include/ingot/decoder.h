#pragma once

#include <ingot/trainer.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// Gives a language model's logits for the token that follows each of some texts.
///
/// With the functions of `addDecoder` it remembers what the KV cache holds, and computes only the
/// tokens from the first one that differs, so a text may grow, be cut or be replaced. It starts
/// afresh once the trainer has done anything else that could change the weights or the cache.
///
/// Without them the model must be causal, with the input "ids" [1, seq] and the output "logits"
/// [1, seq, vocab], and each call is a whole forward pass.
class Decoder {
public:
  /// The trainer must outlive the decoder, and stay where it is.
  explicit Decoder(Trainer& model);

  /// The most texts in a call, and the most tokens in a text.
  int64_t batch() const { return std::ssize(cached_); }
  int64_t context() const { return context_; }

  /// [texts, vocab], which last until the next call. Text i has row i of the cache.
  std::span<const float> logits(std::span<const std::vector<int32_t>> texts);
  /// The tokens that the model has computed so far, padding apart.
  int64_t tokensComputed() const { return computed_; }

private:
  /// A function that takes `count` tokens of each text.
  struct Chunk {
    int64_t count;
    std::string function;
  };

  const Chunk& chunkFor(int64_t remaining) const;
  void feed(const Chunk& chunk, std::span<const std::vector<int32_t>> texts);
  std::span<const float> predict(const std::vector<int32_t>& text);

  Trainer* model_;
  int64_t context_ = 0;
  /// The shortest first.
  std::vector<Chunk> chunks_;
  /// The tokens whose keys and values each row of the cache holds.
  std::vector<std::vector<int32_t>> cached_;
  /// The trainer's revision after the latest call.
  int64_t revision_ = -1;
  int64_t computed_ = 0;
  std::vector<float> logits_;
};

} // namespace ingot
