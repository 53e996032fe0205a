#include "passes/sharding/pipeline/flow.h"

#include "ir/target.h"
#include "passes/memory/value_graph.h"

namespace ingot::passes::pipeline {
namespace {

/// What a unit depends on, other than through nodes.
struct Origins {
  bool hasInput = false;
  llvm::SmallSetVector<mlir::StringAttr, 2> weights;
};

Origins originsOfOp(Operation* op, const Symbols& symbols) {
  Origins origins;
  if (auto read = mlir::dyn_cast<ReadOp>(op)) {
    StateOp state = symbols.state(read.getState());
    origins.hasInput = read.getState() == kRandomStream;
    if (llvm::is_contained({Role::parameter, Role::user, Role::cache}, state.getRole()))
      origins.weights.insert(state.getSymNameAttr());
  }
  // The gradient of a plain sum is a constant, so a backward product may depend on no input.
  origins.hasInput |= op->hasAttr(kBackward) && costOf(op).flops > 0;
  return origins;
}

} // namespace

Flow::Flow(Function entry, const Symbols& symbols) : units_(entry) {
  addNodes(symbols);
  findTrunk();
  const Rates& rates = Target::of(entry->getParentOfType<mlir::ModuleOp>()).rates;
  llvm::DenseMap<Operation*, double> seconds;
  const ValueGraph graph(entry);
  for (const ValueGraph::Node& node : graph.nodes)
    seconds[node.op] = node.seconds;
  for (Node& node : nodes_) {
    for (Operation* op : node.unit->ops)
      node.seconds += seconds.lookup(op);
    if (costOf(node.unit->ops.front()).flops > 0)
      node.worthInBytes = static_cast<int64_t>(node.seconds * rates.networkBytes);
    // A sum over the micro-batches is read and written.
    if (auto sum = mlir::dyn_cast<AccumulateOp>(node.unit->ops.front()))
      node.seconds += 2 * static_cast<double>(bytesOf(sum.getValue())) / rates.memoryBytes;
  }
}

void Flow::addNodes(const Symbols& symbols) {
  std::vector<Origins> all(units_.all().size());
  for (auto [position, unit] : llvm::enumerate(units_.all())) {
    Operation* first = unit.ops.front();
    if (const Value viewed = mlir::isa<View>(first) ? sourceOf(first->getOperand(0)) : Value()) {
      sources_[first->getResult(0)] = viewed;
      continue;
    }
    Origins& origins = all[position] = originsOfOp(first, symbols);
    Node node = {.unit = &unit};
    for (const mlir::OpOperand* use : unit.uses) {
      if (const Value source = sourceOf(use->get())) {
        if (!llvm::is_contained(node.inputs, source))
          node.inputs.push_back(source);
        node.isBackward |= nodes_[nodeOf(source)].isBackward;
      } else if (use->get().getDefiningOp()) {
        origins.hasInput |= all[units_.of(use->get())].hasInput;
        origins.weights.insert_range(all[units_.of(use->get())].weights);
      } else {
        origins.hasInput = true;
      }
    }
    if (mlir::isa<WriteOp, AccumulateOp>(first)) {
      node.written =
          symbols.state(first->getAttrOfType<mlir::FlatSymbolRefAttr>("state").getValue());
      if (isWeightGradient(node.written))
        origins.weights.insert(kParameter.of(node.written).getAttr());
    }
    if (node.inputs.empty() && !node.written && !mlir::isa<ScanOp>(first) &&
        (!origins.hasInput || origins.weights.empty()))
      continue;

    llvm::append_range(node.weights, origins.weights);
    for (Operation* op : unit.ops) {
      node.isBackward |= op->hasAttr(kBackward);
      for (const Value result : op->getResults())
        sources_[result] = result;
    }
    nodeOfUnit_[position] = nodes_.size();
    nodes_.push_back(std::move(node));
  }
}

void Flow::findTrunk() {
  const bool trains = llvm::any_of(nodes_, std::mem_fn(&Node::isBackward));
  llvm::BitVector isNeeded(nodes_.size(), !trains);
  for (const size_t node : llvm::reverse(llvm::seq(nodes_.size())))
    if (nodes_[node].isBackward || isNeeded[node])
      for (const Value input : nodes_[node].inputs)
        isNeeded.set(nodeOf(input));
  for (const size_t node : isNeeded.set_bits())
    if (!nodes_[node].isBackward && !nodes_[node].written)
      trunk_.push_back(node);
}

int64_t Flow::bytesToSend(Value source) const {
  // Attention's gradient runs beside it, whose kernels may have a private form of its results.
  return units_.isOfLoop(source) || source.getDefiningOp<AttentionOp>() ? kUnsendable
                                                                        : bytesOf(source);
}

} // namespace ingot::passes::pipeline
