// What `selective` and `full` keep, from the graph and its layer paths alone.

#include "passes/memory/value_graph.h"

#include <llvm/ADT/StringExtras.h>

namespace ingot::passes {
namespace {

/// Whether a saved node can be made again from `kept` without a product or another rank.
bool isCheap(const ValueGraph& graph, size_t node, const llvm::BitVector& kept) {
  return llvm::none_of(graph.cone(node, kept), [&](size_t part) {
    return mlir::isa<MatmulOp, GroupedMatmulOp, Collective>(graph.nodes[part].op);
  });
}

/// "block/3" for an op in "block/3/mlp"; empty outside any numbered scope.
std::string blockOf(Operation* op) {
  const std::string path = Origin::of(op->getLoc()).path;
  for (const llvm::StringRef part : llvm::split(path, '/'))
    if (!part.empty() && llvm::all_of(part, llvm::isDigit))
      return {path.data(), part.end()};
  return {};
}

/// The block of each node. What a model does to a layer's result, such as adding it to the residual
/// stream, may have the model's own path, and then goes with that layer.
SmallVector<std::string> blocksOf(const ValueGraph& graph) {
  const auto own = llvm::map_to_vector(
      graph.nodes, [](const ValueGraph::Node& node) { return blockOf(node.op); });
  SmallVector<std::string> blocks(own.begin(), own.end());
  for (auto [node, block] : llvm::zip(graph.nodes, blocks))
    if (block.empty() && node.op->hasTrait<Pointwise>() && !node.inputs.empty())
      block = own[*llvm::max_element(node.inputs)];
  return blocks;
}

/// Keeps what one block hands to another, and outside the blocks what `selective` does.
llvm::BitVector keptBetweenBlocks(const ValueGraph& graph, ArrayRef<std::string> blocks) {
  llvm::BitVector kept = graph.saved;
  for (const size_t node : graph.saved.set_bits())
    if (!blocks[node].empty())
      kept.reset(node);
  for (auto [position, node] : llvm::enumerate(graph.nodes))
    for (const size_t input : node.inputs)
      if (!node.backward && !graph.nodes[input].backward && blocks[input] != blocks[position])
        kept.set(input);
  const llvm::BitVector handedOn = kept;
  for (const size_t node : handedOn.set_bits())
    if (blocks[node].empty() && isCheap(graph, node, handedOn))
      kept.reset(node);
  return kept;
}

/// Keeps the cut points: the saved values through which all that the model has computed so far must
/// flow. Masks, tables of positions and rounded weights come from no product, and do not count.
llvm::BitVector keptAtCutPoints(const ValueGraph& graph) {
  const size_t count = graph.nodes.size();
  llvm::BitVector flows(count);
  std::vector<size_t> lastReader(count);
  for (auto [position, node] : llvm::enumerate(graph.nodes)) {
    flows[position] = !node.backward &&
                      (mlir::isa<MatmulOp, GroupedMatmulOp, AttentionOp, GatherOp>(node.op) ||
                       llvm::any_of(node.inputs, [&](size_t input) { return flows.test(input); }));
    if (flows[position] && node.op->getNumResults() > 0 && countOf(node.op->getResult(0)) > 1)
      for (const size_t input : node.inputs)
        lastReader[input] = position;
  }

  llvm::BitVector cutPoints(count);
  size_t bypassedUntil = 0;
  for (const size_t node : flows.set_bits()) {
    cutPoints[node] = bypassedUntil <= node && graph.saved[node];
    bypassedUntil = std::max(bypassedUntil, lastReader[node]);
  }
  llvm::BitVector kept = cutPoints;
  for (const size_t node : cutPoints.set_bits())
    if (isCheap(graph, node, cutPoints))
      kept.reset(node);
  return kept;
}

} // namespace

llvm::BitVector keptBySelective(const ValueGraph& graph) {
  llvm::BitVector kept = graph.saved;
  for (const size_t node : graph.saved.set_bits())
    if (isCheap(graph, node, graph.saved))
      kept.reset(node);
  return kept;
}

llvm::BitVector keptByFull(const ValueGraph& graph) {
  const SmallVector<std::string> blocks = blocksOf(graph);
  const bool hasBlocks =
      llvm::any_of(blocks, [](const std::string& name) { return !name.empty(); });
  return hasBlocks ? keptBetweenBlocks(graph, blocks) : keptAtCutPoints(graph);
}

} // namespace ingot::passes
