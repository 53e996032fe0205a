#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <functional>
#include <string>
#include <string_view>

namespace ingot {

namespace detail {
struct StepRecord;
} // namespace detail

/// One parameter, as an update rule sees it. All of it is fp32.
class Update {
public:
  std::string path;
  Tensor weight;
  /// The mean over the step's micro-batches, unscaled and clipped.
  Tensor gradient;
  /// Scalars: the learning rate and the weight decay of this parameter's group.
  Tensor rate;
  Tensor weightDecay;

  /// State with the weight's shape, zero at first.
  Tensor state(std::string_view name, Here here = Here::current());
  /// A scalar, zero at first, that all parameters share. Each must assign it the same value.
  Tensor sharedState(std::string_view name, Here here = Here::current());
  /// A scalar that `Trainer::setHyperparameter` can change.
  Tensor hyperparameter(std::string_view name, double value, Here here = Here::current());
  /// What `state` holds after this update.
  void assign(const Tensor& state, const Tensor& value, Here here = Here::current());

private:
  friend class detail::Access;
  Update() = default;
  detail::StepRecord* step_ = nullptr;
};

/// An optimizer in the tensor language. Around it the compiler unscales and clips the gradients,
/// and skips the whole update if a gradient, or anything that the rule would write, is not finite.
struct Optimizer {
  /// Returns the new weight. `Graph::minimize` calls it once for each parameter.
  std::function<Tensor(Update& update)> rule;
  /// The learning rate, as in SGD and AdamW.
  double rate = 1e-3;
  double weightDecay = 0;
  /// The largest global L2 norm of the gradients; 0 turns clipping off.
  double clip = 0;
  /// Your promise that finite gradients give finite weights and state. Without it the rule runs
  /// twice, the first time to find out.
  bool staysFinite = false;
};

/// Stochastic gradient descent; weight decay is added to the gradient.
struct SGD {
  double rate = 1e-2;
  double momentum = 0;
  double weightDecay = 0;
  /// Whether biases, gains and all else of rank below 2 decay too.
  bool decayVectors = false;
  double clip = 0;

  operator Optimizer() const;
};

/// Adam with decoupled weight decay. Hyperparameters: "beta1", "beta2" and "epsilon".
struct AdamW {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weightDecay = 0.01;
  /// Whether biases, gains and all else of rank below 2 decay too.
  bool decayVectors = false;
  double clip = 0;

  operator Optimizer() const;
};

} // namespace ingot
