// Two ways to compute tensors as a training step does.
#pragma once

#include <ingot/graph.h>

#include <map>

namespace ingot::test {

using Numbers = std::vector<double>;
using Inputs = std::map<std::string, std::pair<DType, Numbers>>;

// Both throw an InputError for a bad index or a failed check.

/// With the IR's interpreter, which takes no time to compile.
std::vector<Numbers> interpreted(const Graph& graph, const Inputs& inputs,
                                 const std::vector<Tensor>& wanted);
/// With compiled kernels. It adds a step to the graph.
std::vector<Numbers> compiled(Graph& graph, const Inputs& inputs,
                              const std::vector<Tensor>& wanted);

} // namespace ingot::test
