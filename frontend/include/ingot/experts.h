// Mixtures of experts. `Sharding::expertParallel` spreads the experts over ranks.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <functional>
#include <memory>

namespace ingot {

/// Any function of an f32 tensor that declares its parameters below the scope it is given.
using Expert = std::function<Tensor(const Scope& scope, const Tensor& x)>;
/// [count, ...] -> [count, ...]: expert e's result for x[e].
using Experts = std::function<Tensor(const Tensor& x)>;

/// What `stackExperts` makes. It can be called as `Experts`.
class StackedExperts {
public:
  /// [count, ...] -> [count, ...]: expert e's result for x[e].
  Tensor operator()(const Tensor& x) const;

  /// Tokens [T, ...] and i32 choices [T, k] -> [T, k, ...]: each chosen expert's result for its
  /// token. No token is dropped, and no row is padding: the T k rows are sorted by expert, and each
  /// linear layer is one grouped product. The expert must be row-wise.
  Tensor routed(const Tensor& tokens, const Tensor& choices, Here here = Here::current()) const;
  /// Whether each row of the expert's result is the same function of that row of its input, and
  /// uses the expert's parameters only in linear layers and elementwise.
  bool isRowWise() const;

  struct Trace;
  explicit StackedExperts(std::shared_ptr<const Trace> trace) : trace_(std::move(trace)) {}

private:
  std::shared_ptr<const Trace> trace_;
};

/// Calls `expert` once, on a tensor of `shape`, and makes `count` experts of it, as vmap would,
/// each with initial values and random numbers of its own. The parameters get a new axis 0 of
/// length `count`, which neither `expert` nor an optimizer's rule sees. ZeRO leaves them whole.
StackedExperts stackExperts(const Scope& scope, int64_t count, const Shape& shape,
                            const Expert& expert, Here here = Here::current());

namespace nn {

/// What a training step does to the gate's logits.
enum class GateNoise : uint8_t {
  none,
  /// Multiplies the logits by numbers uniform in [0.99, 1.01).
  jitter,
  /// Adds Gaussian numbers with a standard deviation of 1 / experts^2.
  gaussian,
};

struct MoeOptions {
  int64_t experts = 8;
  /// How many experts each token goes to.
  int64_t topK = 1;
  /// Every token reaches all the experts that it chose, and the three capacities play no part. The
  /// expert must be row-wise, as for `StackedExperts::routed`.
  bool dropless = false;
  /// Of T tokens an expert takes floor(topK * factor * T / experts), rounded up to an even number
  /// and at least `minCapacity`. In prediction it takes all tokens that choose it.
  double capacityFactor = 1.25;
  double evalCapacityFactor = 2;
  int64_t minCapacity = 4;
  GateNoise noise = GateNoise::none;
  /// Scales the probabilities of a token's chosen experts to add up to 1.
  bool renormalize = false;
  double balanceWeight = 0.01;
  /// A residual mixture: `dense` runs on every token, and the softmax of the linear layer `combine`
  /// weighs the mixture against it.
  Expert dense = {};
};

struct MoeResult {
  Tensor output;
  /// A scalar to add to the loss: `balanceWeight` when the load is even, and more when it is not.
  Tensor balancingLoss;
  /// i32 [experts]: the tokens that chose each expert, dropped ones too.
  Tensor load;
  /// [experts]: each expert's probability, averaged over the tokens.
  Tensor meanProbability;
};

/// [..., width] -> [..., outputs]: for each token, the sum of its `topK` likeliest experts' results
/// times their probabilities, which are the softmax of the fp32 linear layer `gate`.
///
/// Equal probabilities go to the lower expert. An expert that is full drops the rest, which add
/// zero: all first choices queue before any second one, and earlier tokens first. `expert` maps
/// [rows, width] to [rows, outputs] below `experts`. A row without a token is zeros, for which its
/// result must be finite.
MoeResult moe(const Scope& scope, const Tensor& x, const Expert& expert,
              const MoeOptions& options = {}, Here here = Here::current());

} // namespace nn
} // namespace ingot
