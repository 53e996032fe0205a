#include "frontend/library/arguments.h"

#include <ingot/functions.h>
#include <ingot/init.h>
#include <ingot/nn.h>
#include <ingot/recurrent.h>
#include <ingot/scan.h>

#include <cmath>

namespace ingot::nn {

namespace {

/// The hidden state and then an LSTM's cell, each [batch, units].
using State = std::vector<Tensor>;

struct Cell {
  std::string_view name;
  int64_t gates;
  size_t states;
  /// `fromInput` and `fromHidden` are the two projections, [batch, gates x units].
  State (*step)(const Tensor& fromInput, const Tensor& fromHidden, const State& state);
};

State lstmStep(const Tensor& fromInput, const Tensor& fromHidden, const State& state) {
  // Input, forget, candidate, output.
  const auto gates = split(fromHidden + fromInput, 1, Shape(4, state[0].size(1)));
  const Tensor cell = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

State gruStep(const Tensor& fromInput, const Tensor& fromHidden, const State& state) {
  // Reset, update, candidate.
  const Shape sizes(3, state[0].size(1));
  const auto x = split(fromInput, 1, sizes);
  const auto h = split(fromHidden, 1, sizes);
  const Tensor candidate = tanh(sigmoid(h[0] + x[0]) * h[2] + x[2]);
  return {candidate + sigmoid(h[1] + x[1]) * (state[0] - candidate)};
}

constexpr Cell kLstm = {"lstm", 4, 2, lstmStep};
constexpr Cell kGru = {"gru", 3, 1, gruStep};

/// Between [batch, time, ...] and [time, batch, ...].
Tensor swapBatchAndTime(const Tensor& x) { return permute(x, {1, 0, 2}); }

/// Boolean [time, batch, 1]: whether a time is within its sequence.
Tensor validSteps(const Scope& scope, const Tensor& lengths, int64_t time) {
  // The lookup checks the lengths.
  const Tensor checked = take(scope.iota(time + 1), lengths);
  return reshape(scope.iota(time), {time, 1, 1}) < reshape(checked, {-1, 1});
}

/// One direction of one layer.
struct Sweep {
  /// `fromInputs` is [time, batch, gates x units]. Gives the last state and all the hidden ones.
  std::pair<State, Tensor> run(const Tensor& fromInputs, const State& initial) const {
    std::vector<Tensor> inputs = {fromInputs};
    if (valid.defined())
      inputs.push_back(valid);
    const auto step = [&](const State& state, const std::vector<Tensor>& now) {
      State next = cell.step(now[0], linear(state[0], weight, bias), state);
      for (size_t i = 0; valid.defined() && i < next.size(); ++i)
        next[i] = where(now[1], next[i], state[i]);
      return std::pair(next, next[0]);
    };
    return scan(initial, inputs, step, {.reverse = reverse});
  }

  const Cell& cell;
  Tensor weight;
  Tensor bias;
  /// From `validSteps`, or no tensor if all sequences are whole.
  Tensor valid;
  bool reverse;
};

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
  const int64_t sweeps = options.layers * (options.bidirectional ? 2 : 1);
  if (!options.weights.empty() && std::ssize(options.weights) != sweeps)
    call.reject(fmt::format("{} sets of weights", sweeps), std::to_string(options.weights.size()));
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
  x = masked(swapBatchAndTime(x));
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    if (layer > 0)
      x = dropout(scope / layer / "dropout", x, options.dropout);
    std::vector<Tensor> outputs;
    for (int64_t direction = 0; direction < directions; ++direction) {
      const Scope own = scope / layer / (direction == 0 ? "forward" : "reverse");
      const Call inside(cell.name, own, here);
      const int64_t row = (layer * directions) + direction;
      RecurrentWeights weights;
      if (options.weights.empty()) {
        std::tie(weights.input, weights.inputBias) = dense(own / "input", x.size(2));
        std::tie(weights.hidden, weights.hiddenBias) = dense(own / "hidden", units);
      } else {
        weights = options.weights[row];
      }
      State state;
      for (const Tensor& all : initial)
        state.push_back(reshape(slice(all, 0, row, row + 1), {batch, units}));

      const Sweep sweep = {cell, weights.hidden, weights.hiddenBias, valid, direction == 1};
      const auto [last, hidden] = sweep.run(linear(x, weights.input, weights.inputBias), state);
      outputs.push_back(hidden);
      for (size_t i = 0; i < cell.states; ++i)
        finals[i].push_back(reshape(last[i], {1, batch, units}));
    }
    x = masked(concat(outputs, 2));
  }
  return {swapBatchAndTime(x),
          {concat(finals[0], 0), cell.states > 1 ? concat(finals[1], 0) : Tensor()}};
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
