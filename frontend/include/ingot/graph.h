#pragma once

#include <ingot/optimizer.h>
#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot {

namespace detail {
struct FunctionRecord;
struct GraphRecord;
} // namespace detail

// A pattern selects the parameters at or below a path, and a component "*" stands for any one:
// "block/0", "block/*/norm1". A pattern that selects nothing is an error.

/// Parameters with their own learning rate and weight decay. A parameter joins the first group that
/// selects it; the others form the groups "fp32" (those of fp32 regions) and "default".
struct ParameterGroup {
  std::string name;
  std::vector<std::string> patterns;
  /// The group's learning rate is this times the step's, so it follows the schedule.
  double rateScale = 1;
  /// Default: the optimizer's.
  std::optional<double> weightDecay = {};
};

struct StepOptions {
  std::string name = "train";
  /// Patterns of the parameters to train. Default: all that the loss depends on.
  std::vector<std::string> parameters = {};
  std::vector<ParameterGroup> groups = {};
  /// Outputs of the graph that this step keeps for `Trainer::output`.
  std::vector<std::string> outputs = {};
  /// Inputs whose gradients this step keeps for `Trainer::gradient`.
  std::vector<std::string> inputGradients = {};
  /// Trains as under PyTorch's `model.eval()`: dropout is off, and BatchNorm uses its running
  /// statistics and leaves them unchanged.
  bool evalMode = false;
};

/// A training step of a graph, to which changes of the user's state can be added.
class Step {
public:
  /// A parameter's value after this step's update, for use in `assign`.
  Tensor updated(const Tensor& parameter, Here here = Here::current()) const;
  /// Gives `state`, from `Scope::state`, a new value with every update that is not skipped. A value
  /// that depends on inputs is averaged over the step's micro-batches, and cannot use `updated`.
  void assign(const Tensor& state, const Tensor& value, Here here = Here::current()) const;

  /// Lets the step also take inputs of other shapes, such as longer sequences, under the name
  /// `shape`. `loss` must depend on the same parameters as the first. All shapes share the
  /// gradients, the optimizer's state, the schedule and the loss scale.
  void addShape(std::string_view shape, const Tensor& loss, Here here = Here::current()) const;

private:
  friend class detail::Access;
  Step() = default;
  std::shared_ptr<detail::GraphRecord> graph_;
  detail::StepRecord* record_ = nullptr;
};

/// A function of a graph, to which changes of state can be added.
class NamedFunction {
public:
  /// Gives `state`, from `Scope::state` or `Scope::cache`, a new value at the end of every call.
  void assign(const Tensor& state, const Tensor& value, Here here = Here::current()) const;

private:
  friend class Graph;
  NamedFunction() = default;
  std::shared_ptr<detail::GraphRecord> graph_;
  detail::FunctionRecord* record_ = nullptr;
};

/// A model under construction. Each op checks its shapes and types as it is added, and throws an
/// InputError that names the user's line. One thread at a time may use a graph.
class Graph {
public:
  Graph();

  Scope root() const;
  /// A tensor that a Batch feeds: f32, i32 or boolean. Inputs of different shapes may have one
  /// name, if no step or function reads two of them.
  Tensor input(std::string_view name, DType dtype, const Shape& shape, Here here = Here::current());
  /// Names a result of `Trainer::predict`. Floating-point outputs are fp32 in any precision.
  void output(std::string_view name, const Tensor& value, Here here = Here::current());

  /// Adds a function for `Trainer::call`, whose inputs are those that it depends on. It computes as
  /// a prediction does. `Scope::reuse` builds a model again for it, at another batch size.
  NamedFunction function(std::string_view name,
                         const std::vector<std::pair<std::string, Tensor>>& outputs,
                         Here here = Here::current());

  Tensor parameter(std::string_view path, Here here = Here::current()) const;
  /// The paths of the parameters that a pattern selects (by default all), sorted.
  std::vector<std::string> parameterPaths(std::string_view pattern = {}) const;
  /// Keeps parameters out of every step; they cost no gradient and no optimizer state.
  void freeze(std::string_view pattern, Here here = Here::current());

  /// Adds a step that lowers the f32 scalar `loss`. A graph may have several over the same
  /// parameters, each with its own optimizer state, or none, to compile forward-only.
  Step minimize(const Tensor& loss, const Optimizer& optimizer, const StepOptions& options = {},
                Here here = Here::current());

private:
  friend class detail::Access;
  std::shared_ptr<detail::GraphRecord> record_;
};

} // namespace ingot
