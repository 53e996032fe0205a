// The tensors of an Attention command, as one list.
#pragma once

#include "runtime/format/format.h"

#include <array>
#include <vector>

namespace ingot {

/// Heads start on a multiple of this many bytes.
inline constexpr uint64_t kAttentionAlignment = 16;

struct AttentionTensor {
  /// Positions in the list. A forward pass has those before `dOut`.
  enum Role : uint8_t { q, k, v, out, lse, maximum, dOut, delta, dQ, dK, dV, sums };

  /// Null only in a program that is damaged.
  const format::Buffer* buffer;
  format::Element element;
  /// By batch, head, time and the position in a head, which is cuDNN's order.
  std::array<int64_t, 4> sizes, strides;
};

/// Its sizes must be positive and fit 32 bits.
std::vector<AttentionTensor> tensorsOf(const format::Attention& attention);

} // namespace ingot
