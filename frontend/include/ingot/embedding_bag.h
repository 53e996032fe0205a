// Sums and means of an embedding's rows, as in PyTorch's EmbeddingBag.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <optional>

namespace ingot::nn {

enum class BagMode : uint8_t { sum, mean };

struct EmbeddingBagOptions {
  BagMode mode = BagMode::mean;
  /// The id that fills up a short bag and is left out of it; a row of the embedding, or any other
  /// number. An empty bag gives zeros.
  std::optional<int32_t> padding = {};
  /// For a sum: f32 in the shape of the ids, a factor for each row. It has a gradient.
  Tensor weights = {};
  double initStd = 0.02;
};

/// i32 `ids` [..., bag] -> [..., width]. Parameter: `weight` [rows, width].
Tensor embeddingBag(const Scope& scope, const Tensor& ids, int64_t rows, int64_t width,
                    const EmbeddingBagOptions& options = {}, Here here = Here::current());

} // namespace ingot::nn
