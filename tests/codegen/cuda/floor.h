// The least that a GPT's step in 16 bits can launch and move if a library multiplies its matrices.
//
// Each product and each attention reads its operands and writes its results once. All that lies
// between two of those is one kernel, which does the same. Vectors, a row's statistics and the sums
// over rows are free, as is all that concerns the embeddings' lookup.
#pragma once

#include <ingot/models/gpt.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace ingot::test {

struct Floor {
  int64_t launches = 0;
  int64_t bytes = 0;
};

/// For one micro-batch and the update.
inline Floor floorOf(const models::GptConfig& config) {
  struct Launch {
    std::string_view work;
    /// What it reads and writes, in tensors of [tokens, width].
    int64_t activations;
  };
  constexpr auto kLayer = std::to_array<Launch>({
      {"residual sum and norm", 2 + 2},
      {"qkv", 1 + 3},
      {"attention", 3 + 1},
      {"out", 1 + 1},
      {"residual sum and norm", 2 + 2},
      {"up", 1 + 4},
      {"GELU", 4 + 4},
      {"down", 4 + 1},

      {"down's input gradient", 1 + 4},
      {"down's weight gradient", 1 + 4},
      {"GELU's gradient", 8 + 4},
      {"up's input gradient", 4 + 1},
      {"up's weight gradient", 4 + 1},
      {"norm's gradient and residual sum", 3 + 1},
      {"out's input gradient", 1 + 1},
      {"out's weight gradient", 1 + 1},
      {"attention's gradient", 5 + 3},
      {"qkv's input gradient", 3 + 1},
      {"qkv's weight gradient", 3 + 1},
      {"norm's gradient and residual sum", 3 + 1},
  });
  constexpr auto kOnce = std::to_array<Launch>({
      {"rounding all weights", 0},
      {"last norm", 1 + 1},
      {"logits", 1},
      {"loss and its gradient", 0},
      {"head's input gradient", 1},
      {"head's weight gradient", 1},
      {"last norm's gradient", 2 + 1},
      {"norm of all gradients", 0},
      {"update", 0},
  });
  // Written, read, replaced by their gradient, and read by two products.
  constexpr int64_t kPassesOverLogits = 5;
  // Rounded (4 + 2), read by two products (2 + 2), its gradient written (4) and read for the norm
  // (4), and then AdamW (16 + 12).
  constexpr int64_t kBytesPerWeight = 46;

  const int64_t tokens = config.batch * config.seq;
  const int64_t weights = config.width * ((12 * config.layers * config.width) + config.vocab);
  Floor floor = {.bytes =
                     (kBytesPerWeight * weights) + (kPassesOverLogits * 2 * tokens * config.vocab)};
  const auto add = [&](const auto& launches, int64_t times) {
    for (const Launch& launch : launches) {
      floor.launches += times;
      floor.bytes += times * launch.activations * 2 * tokens * config.width;
    }
  };
  add(kLayer, config.layers);
  add(kOnce, 1);
  return floor;
}

} // namespace ingot::test
