// Low-rank adaptation: fine-tuning that leaves a model's weights as they are.
#pragma once

#include <ingot/adapters.h>
#include <ingot/graph.h>

#include <cstdint>
#include <optional>
#include <utility>

namespace ingot {

struct LoraOptions {
  int64_t rank = 8;
  /// An adapter's result is multiplied by `alpha / rank`. Default: `rank`.
  std::optional<double> alpha = {};
};

namespace detail {

/// Gives adapters to the linear layers that this thread makes while this object lives.
class LoraRegion {
public:
  LoraRegion(const LoraOptions& options, Here here);
  LoraRegion(const LoraRegion&) = delete;
  LoraRegion& operator=(const LoraRegion&) = delete;
  ~LoraRegion();

private:
  LoraOptions options_;
  const LoraOptions* outer_;
};

} // namespace detail

/// Each linear layer that `body` declares adds x A^T B^T alpha / rank to its result, with the
/// parameters `lora_a` [rank, inputs] and `lora_b` [outputs, rank]. B starts at 0, so at first the
/// model computes what it does without them. The product B A is never formed.
///
///     Tensor logits = lora({.rank = 8}, [&] { return models::gpt(g.root(), ids, config); });
///     freezeAllButAdapters(g);
template <class Body>
auto lora(const LoraOptions& options, Body&& body, Here here = Here::current()) {
  const detail::LoraRegion region(options, here);
  return std::forward<Body>(body)();
}

/// Freezes the other parameters that the graph has so far.
void freezeAllButAdapters(Graph& graph, Here here = Here::current());

} // namespace ingot
