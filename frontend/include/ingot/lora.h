// Low-rank adaptation: fine-tuning that leaves a model's weights as they are.
#pragma once

#include <ingot/adapters.h>
#include <ingot/graph.h>

#include <memory>
#include <type_traits>
#include <utility>

namespace ingot {

namespace detail {

struct LoraRecord;

/// Gives adapters to the linear layers that this thread makes while this object lives.
class LoraRegion {
public:
  LoraRegion(const LoraOptions& options, Here here);
  LoraRegion(const LoraRegion&) = delete;
  LoraRegion& operator=(const LoraRegion&) = delete;
  ~LoraRegion();

  /// Fails if a target or a listed adapter has found no layer.
  void checkAllFound() const;

private:
  std::unique_ptr<LoraRecord> record_;
};

} // namespace detail

/// Each linear layer that `body` declares, or each projection that `options` names, adds
/// x A^T B^T alpha / rank to its result, with the parameters `lora_a` [rank, inputs] and `lora_b`
/// [outputs, rank]. B starts at 0, so at first the model computes what it does without them. The
/// product B A is never formed.
///
///     Tensor logits = lora({.rank = 8}, [&] { return models::gpt(g.root(), ids, config); });
///     freezeAllButAdapters(g);
template <class Body>
auto lora(const LoraOptions& options, Body&& body, Here here = Here::current()) {
  const detail::LoraRegion region(options, here);
  if constexpr (std::is_void_v<std::invoke_result_t<Body>>) {
    std::forward<Body>(body)();
    region.checkAllFound();
  } else {
    auto result = std::forward<Body>(body)();
    region.checkAllFound();
    return result;
  }
}

/// Freezes the other parameters that the graph has so far.
void freezeAllButAdapters(Graph& graph, Here here = Here::current());

} // namespace ingot
