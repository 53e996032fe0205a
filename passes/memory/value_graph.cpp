#include "passes/memory/value_graph.h"

#include "ir/stages.h"
#include "passes/fusion/roots.h"
#include "passes/memory/liveness.h"
#include "passes/memory/weight_copies.h"
#include "passes/plan/cost_model.h"

#include <llvm/ADT/SetVector.h>

namespace ingot::passes {
namespace {

constexpr size_t kNever = SIZE_MAX;

/// The values in the order that they are made, copies among them, each with the bytes it needs.
class Timeline {
public:
  Timeline(const ValueGraph& graph, const llvm::BitVector& kept)
      : graph_(graph), kept_(kept), originals_(graph.nodes.size()),
        copies_(graph.nodes.size(), kNever) {
    profile_.idle.assign(graph.nodes.size(), {0, kNever});
    for (; now_ < graph.nodes.size(); ++now_) {
      if (graph.nodes[now_].backward)
        copyInputs();
      profile_.idle[now_].first = now_;
      originals_[now_] = make(now_, graph.nodes[now_].backward);
    }
  }

  ValueGraph::Profile profile() && {
    // A value that is written over an input takes no bytes of its own until that input is dead.
    for (const LiveRange& input : ranges_)
      if (LiveRange& user = ranges_[input.last];
          &user != &input && made_[input.last].inPlace && user.bytes == input.bytes)
        user.first = input.last + 1;
    const std::vector<int64_t> live = liveBytes(ranges_, std::ssize(ranges_));
    if (const auto peak = std::ranges::max_element(live); peak != live.end()) {
      profile_.peakBytes = *peak;
      profile_.peakTime = made_[peak - live.begin()].time;
    }
    return std::move(profile_);
  }

private:
  struct Made {
    size_t time;
    bool inPlace;
  };

  bool isCopied(size_t node) const { return !graph_.nodes[node].backward && !kept_[node]; }

  size_t make(size_t node, bool backward) {
    const int64_t position = std::ssize(ranges_);
    for (const size_t input : graph_.nodes[node].inputs) {
      const bool readsCopy = backward && isCopied(input);
      ranges_[readsCopy ? copies_[input] : originals_[input]].last = position;
      auto& [from, until] = profile_.idle[input];
      if (backward)
        until = std::min(until, now_);
      else
        from = now_;
    }
    made_.push_back({now_, graph_.nodes[node].inPlace});
    ranges_.push_back({graph_.nodes[node].bytes, position, position});
    return position;
  }

  void copyInputs() {
    SmallVector<size_t> stack = {now_};
    while (!stack.empty()) {
      const auto& inputs = graph_.nodes[stack.back()].inputs;
      const auto* missing = llvm::find_if(
          inputs, [&](size_t input) { return isCopied(input) && copies_[input] == kNever; });
      if (missing != inputs.end())
        stack.push_back(*missing);
      else if (const size_t node = stack.pop_back_val(); node != now_)
        copies_[node] = make(node, true);
    }
  }

  const ValueGraph& graph_;
  const llvm::BitVector& kept_;
  size_t now_ = 0;
  /// For each value. A range counts in positions of these lists.
  std::vector<Made> made_;
  std::vector<LiveRange> ranges_;
  /// For each node, such a position.
  std::vector<size_t> originals_, copies_;
  ValueGraph::Profile profile_;
};

ValueGraph::Node nodeOf(Operation* op, const llvm::DenseMap<Operation*, size_t>& positions,
                        const Rates& rates) {
  ValueGraph::Node node{
      .op = op, .backward = op->hasAttr(kBackward), .inPlace = op->hasTrait<Pointwise>()};
  for (Value result : op->getResults())
    node.bytes += result.use_empty() ? 0 : bytesOf(result);
  Work work{.memoryBytes = static_cast<double>(node.bytes)};
  work.add(op);
  llvm::SmallSetVector<Value, 16> expression(op->operand_begin(), op->operand_end());
  for (size_t i = 0; i < expression.size(); ++i) {
    Operation* source = expression[i].getDefiningOp();
    const auto known = positions.find(source);
    if (known == positions.end() && !Roots::isBuffer(expression[i])) {
      work.add(source);
      node.backward |= source->hasAttr(kBackward);
      expression.insert_range(source->getOperands());
      continue;
    }
    // A lookup reads only the rows that it picks.
    const int64_t most = mlir::isa<GatherOp>(op) ? node.bytes : INT64_MAX;
    work.memoryBytes += static_cast<double>(std::min(bytesOf(expression[i]), most));
    if (known != positions.end() && !llvm::is_contained(node.inputs, known->second))
      node.inputs.push_back(known->second);
  }
  node.movedBytes = work.memoryBytes;
  node.seconds = mlir::isa<StateWrite>(op) ? 0 : work.seconds(rates);
  return node;
}

} // namespace

ValueGraph::ValueGraph(Function entry) : entry(entry) {
  auto module = entry->getParentOfType<mlir::ModuleOp>();
  const Target& target = Target::of(module);
  const Rates& rates = Target::of(module).rates;
  const Scans scans(entry.front());
  const Roots roots(entry, scans, target, kOptions.of(module).getFusion());
  llvm::DenseMap<Operation*, size_t> positions;
  for (Operation& op : entry.front()) {
    if (mlir::isa<ReadOp, ConstantOp>(op))
      continue;
    // A weight's copy is never saved: see weight_copies.cpp.
    if (op.getNumResults() == 0 || (roots.isLeaf(op.getResult(0)) && !convertsState(&op))) {
      nodes.push_back(nodeOf(&op, positions, rates));
      positions[&op] = nodes.size() - 1;
    } else if (!op.hasAttr(kBackward)) {
      inlined.push_back(&op);
    }
  }

  saved.resize(nodes.size());
  std::vector<int> readers(nodes.size());
  for (const Node& node : nodes) {
    for (const size_t input : node.inputs) {
      ++readers[input];
      if (node.backward && !nodes[input].backward)
        saved.set(input);
    }
  }
  pinned.resize(nodes.size());
  for (auto [position, node] : llvm::enumerate(nodes)) {
    const Loop* loop = scans.loopOf(node.op);
    pinned[position] =
        !node.backward && (loop || isScanOp(node.op) || mlir::isa<HandOverOp>(node.op));
    if (loop) {
      node.runs = isScanOp(node.op) ? 0 : static_cast<double>(loop->steps());
      node.seconds *= node.runs;
      node.bytes *= mlir::isa<ScanOp, UnstackOp>(node.op) ? 0 : saved[position] ? loop->steps() : 1;
    }
  }
  // A product that only its epilogue reads is never stored, and its operands last until that ends.
  for (Node& node : nodes) {
    if (node.inputs.empty() || !(node.inPlace || mlir::isa<StateWrite>(node.op)))
      continue;
    const size_t latest = *llvm::max_element(node.inputs);
    const bool takesEpilogue = mlir::isa<GroupedMatmulOp, GroupedOuterOp>(nodes[latest].op) ||
                               (mlir::isa<MatmulOp>(nodes[latest].op) && target.fusesIntoMatmul);
    if (takesEpilogue && !saved[latest] && readers[latest] == 1) {
      nodes[latest].bytes = 0;
      llvm::append_range(node.inputs, nodes[latest].inputs);
    }
  }
}

ValueGraph::Profile ValueGraph::profile(const llvm::BitVector& kept) const {
  return Timeline(*this, kept).profile();
}

SmallVector<size_t> ValueGraph::cone(size_t node, const llvm::BitVector& kept) const {
  llvm::SmallSetVector<size_t, 8> reached;
  reached.insert(node);
  for (size_t i = 0; i < reached.size(); ++i)
    for (const size_t input : nodes[reached[i]].inputs)
      if (!nodes[input].backward && !kept[input] && !pinned[input])
        reached.insert(input);
  return reached.takeVector();
}

} // namespace ingot::passes
