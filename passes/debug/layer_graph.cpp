#include "passes/debug/layer_graph.h"

#include "ir/element_types.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSet.h>

#include <set>

namespace ingot::passes {
namespace {

constexpr llvm::StringLiteral kLegend =
    R"(  legend [shape=plain, style="", label=<<table border="0"><tr>
    <td bgcolor="plum">fp8 products</td>
    <td bgcolor="lightblue">16 bits</td><td bgcolor="gray92">fp32 arithmetic</td>
    <td bgcolor="orange">fp32 region</td><td border="2" style="dashed">recomputed</td>
    <td bgcolor="palegreen">communication</td></tr></table>>]
)";

std::string quoted(llvm::StringRef text) {
  std::string escaped;
  for (const char c : text)
    escaped += c == '"' || c == '\\' ? std::string{'\\', c} : c == '\n' ? "\\n" : std::string{c};
  return '"' + escaped + '"';
}

/// A stretch of the forward pass under one path. A scope has several if its layers interrupt its
/// own ops.
struct Node {
  std::string path;
  /// The last op, which names a stretch that has no path.
  std::string op;
  /// The earlier nodes that this one reads from.
  std::set<size_t> sources;
  Type half;
  bool multipliesInFp8 = false;
  bool isFp32Region = false;
  bool isRecomputed = false;
  /// The bytes that a rank gives to each kind of collective, forward and backward together.
  std::map<std::string, int64_t> bytesSent;
};

} // namespace

class LayerGraph::Entry {
public:
  explicit Entry(Function entry) : name_(entry.getSymName()) {
    llvm::DenseMap<Value, size_t> nodeOf;
    for (mlir::BlockArgument input : entry.getArguments()) {
      nodeOf[input] = nodes_.size();
      nodes_.push_back({.op = inputName(input).str()});
    }
    inputs_ = nodes_.size();
    // A fused loss is taken from its gradient's logits.
    for (Operation& op : entry.front())
      if (op.getNumResults() > 0 &&
          (!op.hasAttr(kBackward) || mlir::isa<LinearCrossEntropyGradOp>(op)))
        addForward(op, nodeOf);
  }

  /// Adds what a later pass has decided.
  void annotate(mlir::ModuleOp module) {
    auto entry = module.lookupSymbol<Function>(name_);
    llvm::StringSet<> rerun;
    for (Operation& op : entry.front())
      if (op.hasAttr(kRerun))
        rerun.insert(Origin::of(op.getLoc()).path);
    for (Node& node : nodes_) {
      node.isRecomputed |= rerun.contains(node.path);
      node.bytesSent.clear();
    }
    for (Collective op : entry.getOps<Collective>()) {
      const std::string path = Origin::of(op->getLoc()).path;
      if (!latest_.contains(path))
        open(path);
      nodes_[latest_[path]].bytesSent[op->getName().stripDialect().str()] +=
          bytesOf(op->getOperand(0));
    }
  }

  std::string text() const {
    std::string text;
    for (auto [number, node] : llvm::enumerate(nodes_)) {
      std::string statements = statementsFor(number);
      // Graphviz joins the subgraphs that have one name.
      for (llvm::StringRef scope = scopeOf(node.path); !scope.empty(); scope = scopeOf(scope))
        statements =
            fmt::format("subgraph {} {{ label={} {} }}",
                        quoted("cluster " + name_ + "/" + scope.str()), quoted(scope), statements);
      text += "    " + statements + "\n";
      for (size_t source : node.sources)
        text += fmt::format("    {} -> {}\n", idOf(source), idOf(number));
    }
    return text.empty() ? ""
                        : fmt::format("  subgraph {} {{\n    label={}\n{}  }}\n",
                                      quoted("cluster " + name_), quoted(name_), text);
  }

private:
  static llvm::StringRef scopeOf(llvm::StringRef path) {
    return path.contains('/') ? path.rsplit('/').first : "";
  }

  std::string idOf(size_t node) const { return quoted(fmt::format("{} {}", name_, node)); }

  /// Only what depends on an input is drawn.
  void addForward(Operation& op, llvm::DenseMap<Value, size_t>& nodeOf) {
    std::set<size_t> sources;
    for (Value operand : op.getOperands())
      if (nodeOf.contains(operand))
        sources.insert(nodeOf.at(operand));
    if (sources.empty())
      return;
    const std::string path = Origin::of(op.getLoc()).path;
    // An edge from a later node could close a cycle.
    if (!latest_.contains(path) || latest_[path] < *sources.rbegin())
      open(path);
    const size_t number = latest_[path];
    Node& node = nodes_[number];
    sources.erase(number);
    node.sources.merge(sources);
    if (!mlir::isa<View, CastOp, Collective>(op) || node.op.empty())
      node.op = op.getName().stripDialect();
    node.multipliesInFp8 |=
        mlir::isa<MatmulOp>(op) && (op.hasAttr(kQuantized) || isFp8(elementOf(op.getOperand(0))));
    node.isFp32Region |= op.hasAttr(kFp32);
    node.isRecomputed |= op.hasAttr(kRecompute);
    for (Value result : op.getResults()) {
      nodeOf[result] = number;
      if (isHalf(elementOf(result)))
        node.half = elementOf(result);
    }
  }

  void open(const std::string& path) {
    latest_[path] = nodes_.size();
    nodes_.push_back({.path = path});
  }

  std::string statementsFor(size_t number) const {
    const Node& node = nodes_[number];
    if (number < inputs_)
      return fmt::format("{} [label={}, shape=ellipse, fillcolor=white]", idOf(number),
                         quoted(node.op));
    const std::string name = node.path.empty() ? node.op : node.path;
    const bool isHalf = node.half && !node.isFp32Region;
    const std::string_view type = node.multipliesInFp8 ? "fp8" : isHalf ? nameOf(node.half) : "f32";
    const char* colour = node.isFp32Region      ? "orange"
                         : node.multipliesInFp8 ? "plum"
                         : isHalf               ? "lightblue"
                                                : "gray92";
    std::string text = fmt::format(
        "{} [label={}, fillcolor={}{}]", idOf(number),
        quoted(fmt::format("{}\n{}{}", name, type, node.isRecomputed ? ", recomputed" : "")),
        colour, node.isRecomputed ? R"(, style="filled,dashed", penwidth=2)" : "");
    SmallVector<std::string> lines;
    for (const auto& [kind, bytes] : node.bytesSent)
      lines.push_back(kind + " " + describeBytes(bytes));
    if (!lines.empty())
      text += fmt::format(" {0} [label={1}, shape=note, fillcolor=palegreen] {2} -> {0} "
                          "[style=dotted, arrowhead=none]",
                          quoted(fmt::format("{} {} sent", name_, number)),
                          quoted(llvm::join(lines, "\n")), idOf(number));
    return text;
  }

  std::string name_;
  /// The first `inputs_` nodes are the inputs.
  std::vector<Node> nodes_;
  size_t inputs_ = 0;
  llvm::StringMap<size_t> latest_;
};

LayerGraph::LayerGraph() = default;
LayerGraph::~LayerGraph() = default;

void LayerGraph::observe(mlir::ModuleOp module) {
  // The data flow is drawn once it has its types, and before recompute moves any op.
  if (!hasRun(module, Stage::precision) || hasRun(module, Stage::fusion))
    return;
  if (entries_.empty()) {
    const Symbols symbols(module);
    for (const StepAttr step : kSteps.of(module))
      for (const Phase phase : {Phase::accumulate, Phase::apply})
        if (const Function entry = symbols.entry(step.getName(), phase))
          entries_.emplace_back(entry);
    if (const Function predict = symbols.entry(Phase::predict); predict && entries_.empty())
      entries_.emplace_back(predict);
  }
  for (Entry& entry : entries_)
    entry.annotate(module);
}

std::string LayerGraph::text() const {
  if (entries_.empty())
    return {};
  std::string text = "digraph layers {\n  node [shape=box, style=filled, fontname=Helvetica]\n"
                     "  graph [fontname=Helvetica, labeljust=l, color=gray]\n" +
                     kLegend.str();
  for (const Entry& entry : entries_)
    text += entry.text();
  return text + "}\n";
}

} // namespace ingot::passes
