// Recurrent layers and their cells.
#include "importer/ops/table.h"

#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>
#include <ingot/nn.h>
#include <ingot/recurrent.h>
#include <ingot/scan.h>

namespace ingot::importer {

namespace {

using Layer = std::function<nn::RecurrentResult(const Scope&, const Tensor&, int64_t,
                                                const nn::RecurrentOptions&, Here)>;
/// The hidden state, and an LSTM's cell.
using State = std::vector<Tensor>;
/// The next state of the `row`-th direction of all layers, from input(x) + hidden(h).
using Transition = std::function<State(const Tensor& sums, const State& state, int64_t row)>;

/// For the cells that have no layer of ours.
Layer layerOf(const Transition& transition) {
  return [=](const Scope& scope, Tensor x, int64_t /*units*/, const nn::RecurrentOptions& options,
             Here /*here*/) {
    const int64_t directions = options.bidirectional ? 2 : 1;
    const bool hasCell = options.initial.cell.defined();
    std::vector<Tensor> hiddens;
    std::vector<Tensor> cells;
    for (int64_t layer = 0; layer < options.layers; ++layer) {
      x = layer == 0 ? x : nn::dropout(scope / layer, x, options.dropout);
      std::vector<Tensor> outputs;
      for (int64_t row = layer * directions; row < (layer + 1) * directions; ++row) {
        const nn::RecurrentWeights& w = options.weights.at(row);
        const auto step = [&](const State& state, const Tensor& input) {
          const State next =
              transition(input + nn::linear(state[0], w.hidden, w.hiddenBias), state, row);
          return std::pair{next, next[0]};
        };
        State initial = {select(options.initial.hidden, 0, row)};
        if (hasCell)
          initial.push_back(select(options.initial.cell, 0, row));
        const auto [last, all] = scan(initial, nn::linear(x, w.input, w.inputBias), step,
                                      {.axis = 1, .reverse = row % directions == 1});
        hiddens.push_back(last.front());
        cells.push_back(last.back());
        outputs.push_back(all);
      }
      x = concat(outputs, -1);
    }
    return nn::RecurrentResult{x, {stack(hiddens), hasCell ? stack(cells) : Tensor()}};
  };
}

template <Tensor (*Activation)(const Tensor&, Here)> Layer elman() {
  return layerOf([](const Tensor& sums, const State& /*state*/, int64_t /*row*/) {
    return State{Activation(sums, Here())};
  });
}

/// An LSTM whose hidden state is narrower than its cell.
Layer projectedLstm(const std::vector<Tensor>& projections) {
  return layerOf([=](const Tensor& sums, const State& state, int64_t row) {
    const std::vector<Tensor> gates = chunk(sums, 4, 1);
    const Tensor cell = sigmoid(gates.at(1)) * state.at(1) + sigmoid(gates[0]) * tanh(gates.at(2));
    return State{nn::linear(sigmoid(gates.at(3)) * tanh(cell), projections.at(row)), cell};
  });
}

/// An LSTM has a list of two.
std::vector<Value> stateOf(const Call& c) {
  return c.isTensor("hx") ? std::vector{c.value("hx")} : c.values("hx");
}

Results sequence(const Call& c, Layer run) {
  const bool hasBiases = c.flag("has_biases");
  nn::RecurrentOptions options{.layers = c.integer("num_layers"),
                               .bidirectional = c.flag("bidirectional"),
                               .bias = hasBiases,
                               .dropout = c.number("dropout") * (c.flag("train") ? 1 : 0)};
  if (options.dropout > 0 && options.layers > 1)
    c.training();
  const std::vector<Value> given = c.values("params");
  const std::vector<Value> state = stateOf(c);
  const bool projects = state.at(0).size(-1) != state.back().size(-1);
  const size_t each = (hasBiases ? 4 : 2) + (projects ? 1 : 0);
  if (options.layers < 1 || given.size() != each * options.layers * (options.bidirectional ? 2 : 1))
    fail("{} has {} weights for {} layers", c.name(), given.size(), options.layers);
  std::vector<Tensor> projections;
  for (size_t i = 0; i < given.size(); i += each) {
    projections.push_back(given[i + each - 1].whole());
    options.weights.push_back({given[i].whole(), given[i + 1].whole(),
                               hasBiases ? given[i + 2].whole() : Tensor(),
                               hasBiases ? given[i + 3].whole() : Tensor()});
  }
  if (projects)
    run = projectedLstm(projections);
  options.initial = {state.at(0).whole(), state.size() > 1 ? state[1].whole() : Tensor()};
  const auto batchFirst = [&](const Value& x) {
    return c.flag("batch_first") ? x : x.transposed(0, 1);
  };
  const nn::RecurrentResult result =
      run(c.randomScope(), batchFirst(c.self()).whole(), state[0].size(-1), options, c.here);
  return std::vector<Value>{batchFirst(result.output), result.state.hidden, result.state.cell};
}

/// A cell is a sequence of one step.
Results cell(const Call& c, const Layer& run) {
  const std::vector<Value> state = stateOf(c);
  const auto stacked = [&](size_t i) {
    return i < state.size() ? unsqueeze(state[i].whole(), 0) : Tensor();
  };
  const nn::RecurrentOptions options{
      .bias = c.has("b_ih"),
      .initial = {stacked(0), stacked(1)},
      .weights = {{c.tensor("w_ih"), c.tensor("w_hh"), c.tensor("b_ih"), c.tensor("b_hh")}}};
  const nn::RecurrentState last =
      run(c.scope, unsqueeze(c.tensor("self"), 1), state.at(0).size(-1), options, c.here).state;
  return {squeeze(last.hidden, 0), last.cell.defined() ? squeeze(last.cell, 0) : Tensor()};
}

constexpr Op kOps[] = {
    {"lstm", [](const Call& c) { return sequence(c, nn::lstm); }},
    {"lstm_cell", [](const Call& c) { return cell(c, nn::lstm); }},
    {"gru", [](const Call& c) { return sequence(c, nn::gru); }},
    {"gru_cell", [](const Call& c) { return cell(c, nn::gru); }},
    {"rnn_tanh", [](const Call& c) { return sequence(c, elman<tanh>()); }},
    {"rnn_tanh_cell", [](const Call& c) { return cell(c, elman<tanh>()); }},
    {"rnn_relu", [](const Call& c) { return sequence(c, elman<relu>()); }},
    {"rnn_relu_cell", [](const Call& c) { return cell(c, elman<relu>()); }},
};

} // namespace

std::span<const Op> recurrentOps() { return kOps; }

} // namespace ingot::importer
