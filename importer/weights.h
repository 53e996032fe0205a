// The archive's parameters, buffers and constants as values of a graph.
#pragma once

#include "importer/calls/context.h"

#include <ingot/graph.h>

namespace ingot::importer {

/// Shared by a module's exports for training and for evaluation.
class Weights {
public:
  Weights(Graph& graph, Context& context) : graph_(graph), context_(context) {}

  /// What the state dict has is declared in the graph, once, and anything else is a constant.
  Value valueOf(const pt2::Archive& archive, const ExportedProgram::Input& input);
  /// Makes a state of what `valueOf` would give as a constant, since the module changes it.
  void keep(const pt2::Archive& archive, const pt2::StoredTensor& tensor);
  bool isDeclared(const pt2::StoredTensor& tensor) const { return declared_.contains(tensor.path); }

private:
  Value constantOf(const pt2::Archive& archive, const pt2::StoredTensor& tensor) const;
  Value declare(const pt2::Archive& archive, const pt2::StoredTensor& tensor, bool isParameter);

  Graph& graph_;
  Context& context_;
  std::map<std::string, Value> declared_;
};

/// Throws an InputError if the archive has none of this name.
const pt2::StoredTensor& storedIn(const pt2::Archive& archive, const std::string& name);

} // namespace ingot::importer
