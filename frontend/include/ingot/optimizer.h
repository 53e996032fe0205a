#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

namespace detail {
struct StepRecord;
} // namespace detail

/// What a step's loss does with a parameter.
enum class WeightUse : uint8_t {
  other,
  /// It multiplies by it, in a hidden layer.
  matrix,
  /// It convolves with it, in a hidden layer.
  kernel,
  /// It only looks rows up in it, as in an embedding.
  table,
  /// It is in a product that no other follows; a tied embedding too.
  head,
};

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
  WeightUse use = WeightUse::other;
  /// For a kernel: whether its outputs are axis 0, as in PyTorch, and not its last axis.
  bool hasOutputsFirst = false;
  /// The lengths of the projections that axis 0 joins, such as a fused layer's queries, keys and
  /// values: those of its `TensorSplit`, or else the whole axis.
  std::vector<int64_t> segments;

  /// State with the weight's shape, zero at first.
  Tensor state(std::string_view name, Here here = Here::current());
  /// A scalar, zero at first, that all parameters share. Each must assign it the same value.
  Tensor sharedState(std::string_view name, Here here = Here::current());
  /// A scalar that `Trainer::setHyperparameter` can change.
  Tensor hyperparameter(std::string_view name, double value, Here here = Here::current());
  /// What `state` holds after this update.
  void assign(const Tensor& state, const Tensor& value, Here here = Here::current());

  /// `x` with its elements rounded to `format`, which is f32, bf16 or f16.
  Tensor rounded(const Tensor& x, DType format, Here here = Here::current());
  /// The product of two matrices that are so rounded, at that format's speed. It sums in f32.
  Tensor product(const Tensor& a, const Tensor& b, DType format, Here here = Here::current());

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
  /// In each `WeightUse::table`, a row whose gradient is zero keeps its weights and its moments,
  /// and the others follow `torch.optim.SparseAdam`. A large table's other rows then cost no time.
  bool lazy = false;

  operator Optimizer() const;
};

/// What Muon multiplies the orthogonalised update of a matrix [outputs, inputs] by.
enum class MuonScale : uint8_t {
  /// 0.2 sqrt(max(outputs, inputs)), so that AdamW's learning rate and weight decay suit it.
  matchAdamW,
  /// sqrt(max(1, outputs / inputs))
  original,
};

/// Orthogonalised momentum, as in `torch.optim.Muon`, for the hidden layers' matrices and
/// convolution kernels. Embeddings, heads and vectors take AdamW. Hyperparameters: "momentum", and
/// AdamW's.
struct Muon {
  double rate = 1e-3;
  double momentum = 0.95;
  bool nesterov = true;
  double weightDecay = 0.1;
  double clip = 0;
  MuonScale scale = MuonScale::matchAdamW;
  /// The Newton-Schulz iterations, and their format: bf16 or f32.
  int iterations = 5;
  DType precision = bf16;
  /// Chooses among the matrices and kernels, in place of `Update::use`.
  std::function<bool(const Update& update)> takes = {};

  /// AdamW's learning rate is this times `rate`.
  double adamWRateScale = 1;
  /// As in AdamW.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool decayVectors = false;
  bool lazy = false;

  operator Optimizer() const;
};

struct Averaging {
  /// Of an exponential moving average. Without one, all updates count equally.
  std::optional<double> decay = 0.999;
  /// The average begins with the weights that follow this many earlier updates.
  int64_t start = 0;
};

/// `optimizer`, which also keeps an average of each weight, as `torch.optim.swa_utils` does; see
/// `Trainer::withAveragedWeights`. Hyperparameters: "average_start" and "average_decay".
Optimizer averaged(const Optimizer& optimizer, const Averaging& averaging = {});

} // namespace ingot
