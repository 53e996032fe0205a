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

using Layer = nn::RecurrentResult (*)(const Scope&, const Tensor&, int64_t,
                                      const nn::RecurrentOptions&, Here);

/// Elman's, which has no layer of ours: h = activation(input(x) + hidden(h)).
template <Tensor (*Activation)(const Tensor&, Here)>
nn::RecurrentResult elman(const Scope& scope, const Tensor& inputs, int64_t /*units*/,
                          const nn::RecurrentOptions& options, Here here) {
  const int64_t directions = options.bidirectional ? 2 : 1;
  Tensor x = inputs;
  std::vector<Tensor> finals;
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    x = layer == 0 ? x : nn::dropout(scope / layer, x, options.dropout);
    std::vector<Tensor> outputs;
    for (int64_t direction = 0; direction < directions; ++direction) {
      const int64_t row = (layer * directions) + direction;
      const nn::RecurrentWeights& w = options.weights.at(row);
      const auto step = [&](const Tensor& h, const Tensor& input) {
        const Tensor next = Activation(input + nn::linear(h, w.hidden, w.hiddenBias), here);
        return std::pair{next, next};
      };
      const auto [last, all] =
          scan(select(options.initial.hidden, 0, row), nn::linear(x, w.input, w.inputBias), step,
               {.axis = 1, .reverse = direction == 1});
      finals.push_back(last);
      outputs.push_back(all);
    }
    x = concat(outputs, -1);
  }
  return {x, {stack(finals)}};
}

/// An LSTM has a list of two.
std::vector<Value> stateOf(const Call& c) {
  return c.isTensor("hx") ? std::vector{c.value("hx")} : c.values("hx");
}

template <Layer Run> Results sequence(const Call& c) {
  const bool hasBiases = c.flag("has_biases");
  nn::RecurrentOptions options{.layers = c.integer("num_layers"),
                               .bidirectional = c.flag("bidirectional"),
                               .bias = hasBiases,
                               .dropout = c.number("dropout") * (c.flag("train") ? 1 : 0)};
  if (options.dropout > 0 && options.layers > 1)
    c.training();
  const std::vector<Value> given = c.values("params");
  const size_t each = hasBiases ? 4 : 2;
  if (options.layers < 1 || given.size() != each * options.layers * (options.bidirectional ? 2 : 1))
    fail("{} cannot be imported with projections", c.name());
  for (size_t i = 0; i < given.size(); i += each)
    options.weights.push_back({given[i].whole(), given[i + 1].whole(),
                               hasBiases ? given[i + 2].whole() : Tensor(),
                               hasBiases ? given[i + 3].whole() : Tensor()});
  const std::vector<Value> state = stateOf(c);
  options.initial = {state.at(0).whole(), state.size() > 1 ? state[1].whole() : Tensor()};
  const auto batchFirst = [&](const Value& x) {
    return c.flag("batch_first") ? x : x.transposed(0, 1);
  };
  const nn::RecurrentResult result =
      Run(c.randomScope(), batchFirst(c.self()).whole(), state[0].size(-1), options, c.here);
  return std::vector<Value>{batchFirst(result.output), result.state.hidden, result.state.cell};
}

/// A cell is a sequence of one step.
template <Layer Run> Results cell(const Call& c) {
  const std::vector<Value> state = stateOf(c);
  const auto stacked = [&](size_t i) {
    return i < state.size() ? unsqueeze(state[i].whole(), 0) : Tensor();
  };
  const nn::RecurrentOptions options{
      .bias = c.has("b_ih"),
      .initial = {stacked(0), stacked(1)},
      .weights = {{c.tensor("w_ih"), c.tensor("w_hh"), c.tensor("b_ih"), c.tensor("b_hh")}}};
  const nn::RecurrentState last =
      Run(c.scope, unsqueeze(c.tensor("self"), 1), state.at(0).size(-1), options, c.here).state;
  return {squeeze(last.hidden, 0), last.cell.defined() ? squeeze(last.cell, 0) : Tensor()};
}

constexpr Op kOps[] = {
    {"lstm", sequence<nn::lstm>},        {"lstm_cell", cell<nn::lstm>},
    {"gru", sequence<nn::gru>},          {"gru_cell", cell<nn::gru>},
    {"rnn_tanh", sequence<elman<tanh>>}, {"rnn_tanh_cell", cell<elman<tanh>>},
    {"rnn_relu", sequence<elman<relu>>}, {"rnn_relu_cell", cell<elman<relu>>},
};

} // namespace

std::span<const Op> recurrentOps() { return kOps; }

} // namespace ingot::importer
