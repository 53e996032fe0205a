// What flows through a model: the units that depend on both its inputs and its weights. Only they
// belong to a chunk. Every chunk makes the rest for itself: masks, positions, forms of weights.
#pragma once

#include "passes/sharding/pipeline/units.h"

namespace ingot::passes::pipeline {

class Flow {
public:
  struct Node {
    const Unit* unit;
    /// What it takes from other nodes, behind any views.
    SmallVector<Value, 2> inputs;
    /// The states of the model that it reads, by name; for a gradient's sum, its parameter.
    SmallVector<mlir::StringAttr, 1> weights;
    /// The state that it writes, or null.
    StateOp written;
    bool isBackward = false;
    /// The cost model's time.
    double seconds = 0;
    /// For a product: the bytes that could be sent to another stage in that time.
    int64_t worthInBytes = 0;
  };

  Flow(Function entry, const Symbols& symbols);

  const Units& units() const { return units_; }
  /// Each comes after its inputs.
  ArrayRef<Node> nodes() const { return nodes_; }
  /// The forward nodes that the backward pass needs, in order. Cuts lie between these.
  ArrayRef<size_t> trunk() const { return trunk_; }

  /// The node's value that `value` is or views; null if it does not flow.
  Value sourceOf(Value value) const { return sources_.lookup(value); }
  size_t nodeOf(Value source) const { return nodeOfUnit_.at(units_.of(source)); }

  /// What it costs to send a value. Those that must stay have `kUnsendable`.
  static constexpr int64_t kUnsendable = int64_t{1} << 46;
  int64_t bytesToSend(Value source) const;

private:
  void addNodes(const Symbols& symbols);
  void findTrunk();

  Units units_;
  std::vector<Node> nodes_;
  std::vector<size_t> trunk_;
  llvm::DenseMap<Value, Value> sources_;
  llvm::DenseMap<size_t, size_t> nodeOfUnit_;
};

} // namespace ingot::passes::pipeline
