// Loops in the graph.
#pragma once

#include <ingot/nest.h>

#include <functional>
#include <utility>

namespace ingot {

struct ScanOptions {
  /// The axis of the inputs and of the outputs that counts the steps.
  int axis = 0;
  /// Runs from the last position to the first. Each output still stands at its input's position.
  bool reverse = false;
};

namespace detail {

/// The carries, and then the inputs or the outputs.
using ScanTensors = std::pair<std::vector<Tensor>, std::vector<Tensor>>;

ScanTensors scanTensors(const ScanTensors& start,
                        const std::function<ScanTensors(const ScanTensors&)>& body,
                        const ScanOptions& options, Here here);

} // namespace detail

/// Runs `body(carry, input)` for each position of `inputs`, as JAX's `lax.scan` does. The body
/// returns a pair: the next carry and an output. The result is the last carry and all the outputs,
/// stacked. Each of the three may be a tensor, or a container, pair or tuple of them, and an output
/// may be an empty `Tensor()`.
///
///     auto [last, all] = scan(h0, inputs, [&](Tensor h, Tensor x) {
///       h = tanh(nn::linear(s / "cell", concat({h, x}, -1), 256));
///       return std::pair{h, h};
///     });
///
/// The body is called once, so all steps share its parameters, and its length does not show in the
/// time to compile. Its random ops draw afresh in each step.
template <class Carry, class Inputs, class Body>
auto scan(const Carry& initial, const Inputs& inputs, const Body& body,
          const ScanOptions& options = {}, Here here = Here::current()) {
  std::decay_t<std::tuple_element_t<1, std::invoke_result_t<const Body&, Carry, Inputs>>> outputs;
  const auto step = [&](const detail::ScanTensors& now) {
    auto result = body(detail::refilled(initial, now.first), detail::refilled(inputs, now.second));
    outputs = std::get<1>(result);
    return detail::ScanTensors(detail::tensorsOf(std::get<0>(result)), detail::tensorsOf(outputs));
  };
  const detail::ScanTensors results = detail::scanTensors(
      {detail::tensorsOf(initial), detail::tensorsOf(inputs)}, step, options, here);
  return std::pair(detail::refilled(initial, results.first),
                   detail::refilled(outputs, results.second));
}

} // namespace ingot
