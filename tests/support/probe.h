// Numbers to feed a model, and a way to see what part of a model makes of them.
#pragma once

#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <ingot/ingot.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

namespace ingot::test {

using Ids = std::vector<int32_t>;
using Doubles = std::vector<double>;

// The standard fixes what an engine gives but not what a distribution does, so none is used.

/// Uniform in [-1, 1).
inline Values randomValues(int64_t count, uint32_t seed) {
  std::mt19937 engine(seed);
  Values values(count);
  for (float& value : values)
    value = static_cast<float>(engine() >> 8U) * 0x1p-23F - 1;
  return values;
}

/// Uniform in [0, limit).
inline Ids randomIds(int64_t count, int64_t limit, uint32_t seed) {
  std::mt19937 engine(seed);
  Ids ids(count);
  for (int32_t& id : ids)
    id = static_cast<int32_t>(engine() % limit);
  return ids;
}

/// Starts a parameter at the given values.
inline Initializer startAt(const Values& values) {
  return [values](const Scope& scope, const Shape& shape) { return scope.constant(shape, values); };
}

/// Every parameter, end to end in the order of their paths.
inline Values allWeights(const Trainer& trainer) {
  Values all;
  for (const TensorInfo& parameter : trainer.program().parameters()) {
    const Values values = trainer.get(parameter.name);
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

/// The gradient of sum(upstream * function(x)), by central differences in fp64.
inline Doubles numericalGradient(const std::function<Doubles(const Doubles&)>& function, Doubles x,
                                 const Values& upstream) {
  // About the cube root of fp64's precision, which balances rounding against truncation.
  constexpr double kStep = 0x1p-18;
  Doubles gradient(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const double centre = x[i];
    x[i] = centre + kStep;
    const Doubles above = function(x);
    x[i] = centre - kStep;
    const Doubles below = function(x);
    x[i] = centre;
    for (size_t j = 0; j < upstream.size(); ++j)
      gradient[i] += upstream[j] * (above[j] - below[j]) / (2 * kStep);
  }
  return gradient;
}

/// Runs any number of independent computations forward and backward, for the price of one compile.
///
///     Probe probe;
///     probe.watch("y", tanh(probe.variable("x", {2}, {0, 1})));
///     probe.run();
///     probe.value("y"), probe.gradient("x")
class Probe {
public:
  Scope root() const { return graph_.root(); }
  const Graph& graph() const { return graph_; }

  Tensor variable(const std::string& name, const Shape& shape, const Values& values,
                  Here here = Here::current()) {
    return root().parameter(name, shape, startAt(values), here);
  }

  /// Keeps y, and sends the gradient `upstream` (by default ones) back from it.
  void watch(const std::string& name, const Tensor& y, const Values& upstream = {}) {
    graph_.output(name, y);
    outputs_.push_back(name);
    if (y.dtype() != f32)
      return;
    const Tensor term = sum(upstream.empty() ? y : y * root().constant(y.shape(), upstream));
    loss_ = loss_.defined() ? loss_ + term : term;
  }

  /// One training step that changes no weight.
  void run(DType precision = f32) {
    graph_.minimize(loss_, SGD{.rate = 0}, {.outputs = outputs_});
    trainer_.emplace(compile(graph_, onTestDevice({.precision = precision, .lossScaling = false})));
    trainer_->step({});
  }

  Values value(std::string_view name) const { return trainer_->output(name); }
  Values gradient(std::string_view name) const { return trainer_->gradient(name); }
  Trainer& trainer() { return *trainer_; }

private:
  Graph graph_;
  Tensor loss_;
  std::vector<std::string> outputs_;
  std::optional<Trainer> trainer_;
};

} // namespace ingot::test
