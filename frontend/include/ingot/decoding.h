// Decoding with a KV cache, for any model that mixes positions only by causal attention.
#pragma once

#include <ingot/graph.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace ingot {

/// i32 ids [1, time] -> logits [1, time, vocab].
using LanguageModel = std::function<Tensor(const Scope& scope, const Tensor& ids)>;

struct DecoderOptions {
  /// The most tokens that a sequence can have; at least 2.
  int64_t context = 0;
  /// The sequences that are decoded together.
  int64_t batch = 1;
  /// The numbers of tokens that one call can take of each prompt. Each is a function to compile.
  std::vector<int64_t> prefill = {16, 128};
};

/// Adds the functions that a `Decoder` calls. The model is built once, over the whole context, in a
/// scope from `Scope::reuse`, so add the decoder after any step that trains it. Positions, masks
/// and biases need no change. An op that mixes positions in another way is refused at its line.
///
///     addDecoder(g, [&](Scope s, Tensor ids) { return gpt(s, ids, config); }, {.context = 1024});
void addDecoder(Graph& graph, const LanguageModel& model, const DecoderOptions& options,
                Here here = Here::current());

} // namespace ingot
