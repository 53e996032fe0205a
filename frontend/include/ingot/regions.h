// Ways to tell the compiler how to treat part of a graph.
#pragma once

#include <ingot/nest.h>

#include <array>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

namespace ingot {

namespace detail {

/// The ops that this thread makes while this object lives belong to the region.
class Region {
public:
  enum class Kind : uint8_t { fp32, recompute };

  explicit Region(Kind kind);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

private:
  Kind kind_;
};

/// Marks where values leave an fp32 region.
void leaveFp32Region(Tensor& output);

} // namespace detail

/// Runs `body` in fp32 whatever the model's precision, backward too. The parameters that it
/// declares or uses are never rounded. `body` returns a tensor, or a tuple or container of them,
/// which are rounded to the model's precision, except for integers and scalars.
template <class Body> auto fp32(Body&& body) {
  auto outputs = [&] {
    const detail::Region region(detail::Region::Kind::fp32);
    return std::forward<Body>(body)();
  }();
  detail::forEachTensor(outputs, detail::leaveFp32Region);
  return outputs;
}

/// x + branch, which stays fp32 where a residual sum would be rounded:
/// `CompileOptions::fp32Residuals` for one skip connection. For a model whose residual stream
/// outgrows f16.
Tensor fp32Residual(const Tensor& x, const Tensor& branch, Here here = Here::current());

/// Gradient checkpointing: keeps nothing that `body` computes for the backward pass, which runs it
/// again. The results have the same bits. A region inside another is not kept by the outer one's
/// second run either, and so runs a third time.
template <class Body> auto recompute(Body&& body) {
  const detail::Region region(detail::Region::Kind::recompute);
  return std::forward<Body>(body)();
}

/// The value of x, through which no gradient flows.
Tensor stopGradient(const Tensor& x, Here here = Here::current());

/// From the gradient of a result, the gradient of each of its inputs; an undefined tensor for zero.
using Derivative = std::function<std::vector<Tensor>(const Tensor& gradient)>;

/// `value`, whose gradient goes to `inputs` by `derivative` instead of through the ops that made
/// it. `derivative` is called at once, may use any tensor, and must be linear in its argument,
/// which carries the loss scale.
///
///     withDerivative(floor(x), {x}, [](Tensor g) { return std::vector{g}; })
Tensor withDerivative(const Tensor& value, const std::vector<Tensor>& inputs,
                      const Derivative& derivative, Here here = Here::current());

} // namespace ingot
