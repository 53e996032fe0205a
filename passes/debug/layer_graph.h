#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <string>
#include <vector>

namespace ingot::passes {

/// Draws a module's layers for Graphviz: the flow of the forward pass, coloured by precision, with
/// what each layer recomputes and exchanges.
class LayerGraph {
public:
  LayerGraph();
  ~LayerGraph();

  /// Must see the module after each pass.
  void observe(mlir::ModuleOp module);
  /// In the DOT language. Empty if the module was fused before it was first seen.
  std::string text() const;

private:
  class Entry;
  std::vector<Entry> entries_;
};

} // namespace ingot::passes
