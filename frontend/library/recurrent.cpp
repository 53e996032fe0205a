#include "frontend/library/arguments.h"

#include <ingot/functions.h>
#include <ingot/init.h>
#include <ingot/nn.h>
#include <ingot/recurrent.h>
#include <ingot/regions.h>

#include <cmath>

namespace ingot::nn {

namespace {

/// Every step is unrolled, and takes about 0.1 MB while it compiles.
constexpr int64_t kMostSteps = 1 << 16;

/// The hidden state and then an LSTM's cell, each [batch, 1, units].
using State = std::vector<Tensor>;

struct Cell {
  std::string_view name;
  int64_t gates;
  size_t states;
  /// `fromInput` and `fromHidden` are the two projections, [batch, 1, gates x units].
  State (*step)(const Tensor& fromInput, const Tensor& fromHidden, const State& state);
};

State lstmStep(const Tensor& fromInput, const Tensor& fromHidden, const State& state) {
  // Input, forget, candidate, output.
  const auto gates = split(fromHidden + fromInput, 2, Shape(4, state[0].size(2)));
  const Tensor cell = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

State gruStep(const Tensor& fromInput, const Tensor& fromHidden, const State& state) {
  // Reset, update, candidate.
  const Shape sizes(3, state[0].size(2));
  const auto x = split(fromInput, 2, sizes);
  const auto h = split(fromHidden, 2, sizes);
  const Tensor candidate = tanh(sigmoid(h[0] + x[0]) * h[2] + x[2]);
  return {candidate + sigmoid(h[1] + x[1]) * (state[0] - candidate)};
}

constexpr Cell kLstm = {"lstm", 4, 2, lstmStep};
constexpr Cell kGru = {"gru", 3, 1, gruStep};

/// [batch, time, any] -> each [batch, 1, any]. A slice's gradient is padded to the whole tensor, so
/// slicing by halves keeps the backward graph linear in the time.
std::vector<Tensor> unstack(const Tensor& x) {
  const int64_t time = x.size(1);
  if (time == 1)
    return {x};
  std::vector<Tensor> steps = unstack(slice(x, 1, 0, time / 2));
  for (const Tensor& step : unstack(slice(x, 1, time / 2, time)))
    steps.push_back(step);
  return steps;
}

/// One direction of one layer.
struct Sweep {
  struct Unrolled {
    /// The hidden state before and after the step at each time.
    std::vector<Tensor> before;
    std::vector<Tensor> after;
    State last;
  };

  /// `taps` [batch, time, gates x units], if any, are added to the hidden state's projections.
  Unrolled unroll(const Tensor& fromInputs, const Tensor& taps, State state) const {
    const std::vector<Tensor> inputs = unstack(fromInputs);
    const std::vector<Tensor> tapAt = taps.defined() ? unstack(taps) : std::vector<Tensor>();
    const Tensor fixedWeight = stopGradient(weight);
    const Tensor fixedBias = bias.defined() ? stopGradient(bias) : Tensor();
    Unrolled unrolled = {inputs, inputs, {}};
    for (size_t step = 0; step < inputs.size(); ++step) {
      const size_t t = reverse ? inputs.size() - 1 - step : step;
      unrolled.before[t] = state[0];
      const Tensor fromHidden = linear(state[0], fixedWeight, fixedBias);
      const State next =
          cell.step(inputs[t], taps.defined() ? fromHidden + tapAt[t] : fromHidden, state);
      for (size_t i = 0; i < state.size(); ++i)
        state[i] = valid.defined() ? where(slice(valid, 1, t, t + 1), next[i], state[i]) : next[i];
      unrolled.after[t] = state[0];
    }
    unrolled.last = state;
    return unrolled;
  }

  /// Autodiff alone would add a thin product to the weight's gradient at each step. Instead, taps
  /// of zeros collect the projections' gradients for one product over all time. That needs the
  /// hidden states before they exist, so the steps are built twice; the compiler merges the two.
  Unrolled run(const Scope& scope, const Tensor& fromInputs, const State& initial) const {
    const Tensor hiddens = concat(unroll(fromInputs, {}, initial).before, 1);
    const auto derivative = [&](const Tensor& gradient) {
      const Tensor rows = reshape(gradient, {-1, weight.size(0)});
      std::vector<Tensor> gradients = {
          matmul(transpose(rows), reshape(hiddens, {-1, weight.size(1)}))};
      if (bias.defined())
        gradients.push_back(sum(rows, 0));
      return gradients;
    };
    const Tensor taps = withDerivative(
        scope.full(fromInputs.shape(), 0),
        bias.defined() ? std::vector{weight, bias} : std::vector{weight}, derivative);
    return unroll(fromInputs, taps, initial);
  }

  const Cell& cell;
  Tensor weight;
  Tensor bias;
  /// Boolean [batch, time, 1], or no tensor if all sequences are whole.
  Tensor valid;
  bool reverse;
};

/// Boolean [batch, time, 1]: whether a time is within its sequence.
Tensor validSteps(const Scope& scope, const Tensor& lengths, int64_t time) {
  // The first lookup checks the lengths. The second puts the mask in memory: a comparison with
  // its own time would make each step another kernel.
  const Tensor checked = take(scope.iota(time + 1), lengths);
  const Tensor within = reshape(scope.iota(time), {time, 1}) < reshape(checked, {-1, 1, 1});
  return take(scope.iota(2), cast(within, i32)) != 0;
}

/// The tensors of `options.initial` that the cell has, with zeros for those that are not given.
State initialStates(const Call& call, const Scope& scope, const Cell& cell, const Shape& shape,
                    const RecurrentState& initial) {
  if (cell.states == 1 && initial.cell.defined())
    call.reject("no initial cell", describe(initial.cell));
  State states = {initial.hidden, initial.cell};
  states.resize(cell.states);
  for (Tensor& state : states) {
    if (!state.defined())
      state = scope.full(shape, 0);
    if (state.dtype() != f32 || state.shape() != shape)
      call.reject(fmt::format("an f32 initial state {}", toString(shape)), describe(state));
  }
  return states;
}

void check(const Call& call, const Tensor& x, int64_t units, const RecurrentOptions& options) {
  call.needSequences(x);
  call.needPositive("units", units);
  call.needPositive("layers", options.layers);
  call.needProbability("a dropout", options.dropout);
  if (x.size(1) > kMostSteps / options.layers / (options.bidirectional ? 2 : 1))
    call.reject(fmt::format("at most {} steps in all its layers and directions", kMostSteps),
                fmt::format("{} layers on {}", options.layers, describe(x)));
  const Tensor& lengths = options.lengths;
  if (lengths.defined() && (lengths.dtype() != i32 || lengths.shape() != Shape{x.size(0)}))
    call.reject(fmt::format("i32 lengths [{}]", x.size(0)), describe(lengths));
}

RecurrentResult recur(const Cell& cell, const Scope& scope, Tensor x, int64_t units,
                      const RecurrentOptions& options, Here here) {
  const Call call(cell.name, scope, here);
  check(call, x, units, options);
  const int64_t batch = x.size(0);
  const int64_t directions = options.bidirectional ? 2 : 1;
  const State initial = initialStates(call, scope, cell,
                                      {options.layers * directions, batch, units}, options.initial);
  const Tensor valid =
      options.lengths.defined() ? validSteps(scope, options.lengths, x.size(1)) : Tensor();
  const auto masked = [&](const Tensor& y) { return valid.defined() ? where(valid, y, 0) : y; };
  const double bound = 1 / std::sqrt(static_cast<double>(units));
  const Initializer start = init::uniform(-bound, bound);
  const auto dense = [&](const Scope& own, int64_t inputs) {
    const int64_t outputs = cell.gates * units;
    return std::pair(own.parameter("weight", {outputs, inputs}, start),
                     options.bias ? own.parameter("bias", {outputs}, start) : Tensor());
  };

  std::vector<std::vector<Tensor>> finals(cell.states);
  x = masked(x);
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    if (layer > 0)
      x = dropout(scope / layer / "dropout", x, options.dropout);
    std::vector<Tensor> outputs;
    for (int64_t direction = 0; direction < directions; ++direction) {
      const Scope own = scope / layer / (direction == 0 ? "forward" : "reverse");
      const Call inside(cell.name, own, here);
      const auto [inputWeight, inputBias] = dense(own / "input", x.size(2));
      const auto [weight, bias] = dense(own / "hidden", units);
      const int64_t row = (layer * directions) + direction;
      State state;
      for (const Tensor& all : initial)
        state.push_back(reshape(slice(all, 0, row, row + 1), {batch, 1, units}));

      const Sweep sweep = {cell, weight, bias, valid, direction == 1};
      const Sweep::Unrolled unrolled = sweep.run(own, linear(x, inputWeight, inputBias), state);
      outputs.push_back(concat(unrolled.after, 1));
      for (size_t i = 0; i < cell.states; ++i)
        finals[i].push_back(reshape(unrolled.last[i], {1, batch, units}));
    }
    x = masked(concat(outputs, 2));
  }
  return {x, {concat(finals[0], 0), cell.states > 1 ? concat(finals[1], 0) : Tensor()}};
}

} // namespace

RecurrentResult lstm(const Scope& scope, const Tensor& x, int64_t units,
                     const RecurrentOptions& options, Here here) {
  return recur(kLstm, scope, x, units, options, here);
}

RecurrentResult gru(const Scope& scope, const Tensor& x, int64_t units,
                    const RecurrentOptions& options, Here here) {
  return recur(kGru, scope, x, units, options, here);
}

} // namespace ingot::nn
