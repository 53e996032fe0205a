// The data behind the handles of the public API.
#pragma once

#include "ir/element_types.h"
#include "ir/module.h"

#include <ingot/graph.h>
#include <llvm/ADT/MapVector.h>

#include <deque>
#include <map>
#include <set>

namespace ingot::detail {

class ExpertTrace;

struct Assignment {
  ir::StateOp state;
  mlir::Value value;
};

struct StepRecord {
  /// A parameter that the loss depends on, and what the optimizer does for it.
  struct Trained {
    std::string path;
    std::string group;
    std::vector<Assignment> assignments;
  };

  std::shared_ptr<GraphRecord> graph() const { return owner.lock(); }

  std::weak_ptr<GraphRecord> owner;
  StepOptions options;
  Here here;
  mlir::Value loss;
  bool triesUpdate = false;
  /// Every group that the step could have, without its parameters.
  std::vector<ir::GroupAttr> groups;
  /// Sorted by path.
  std::vector<Trained> trained;
  /// The assignments of `Step::assign`, by the path of their state.
  std::map<std::string, Assignment> assignments;

  struct FurtherShape {
    std::string name;
    mlir::Value loss;
    Here here;
  };
  std::vector<FurtherShape> shapes;
};

struct FunctionRecord {
  std::string name;
  Here here;
  std::map<std::string, mlir::Value> outputs = {};
  /// By the path of their state.
  std::map<std::string, Assignment> assignments = {};
};

/// The source of a value that `OpSite::finishFrom` made for an op that changes nothing.
inline mlir::Value unaliased(mlir::Value value) {
  auto reshape = value.getDefiningOp<ir::ReshapeOp>();
  return reshape && reshape.getX().getType() == value.getType() ? unaliased(reshape.getX()) : value;
}

/// A graph is one long function, in which each entry point's ops are found at compile time. Its
/// arguments stand for whatever differs from one entry point to the next.
struct GraphRecord {
  GraphRecord();

  mlir::Value addPlaceholder(mlir::Type type, mlir::Location location);
  /// The read that gives a state, or one expert's part of it; null for any other value.
  ir::ReadOp readOf(mlir::Value value) const {
    value = unaliased(value);
    const mlir::Value batch = batches.lookup(value);
    return (batch ? batch : value).getDefiningOp<ir::ReadOp>();
  }

  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  ir::Symbols symbols;
  mlir::Block* ops;

  std::multimap<std::string, mlir::Value, std::less<>> inputs;
  std::map<std::string, mlir::Value, std::less<>> outputs;
  /// The read of each parameter, and the initial value of each parameter and of each user's state.
  std::map<std::string, mlir::Value, std::less<>> parameters;
  std::map<std::string, mlir::Value, std::less<>> initialValues;
  std::set<std::string, std::less<>> frozen;
  /// The parameters that a scope from `Scope::reuse` was the first to declare.
  std::map<std::string, Here> newInReuse;
  std::set<std::string, std::less<>> randomPaths;
  std::deque<StepRecord> steps;
  std::deque<FunctionRecord> functions;
  /// From `assignInSteps`, by the read of the state. Each user of a shared state has its own.
  llvm::MapVector<mlir::Value, Assignment> standingAssignments;
  /// The values that `refuseInSteps` has refused, with the reasons.
  llvm::DenseMap<mlir::Value, std::string> refusedInSteps;

  mlir::Value training;
  mlir::Value predicting;
  /// The placeholders from `Step::updated`, with their step and their parameter's path.
  llvm::DenseMap<mlir::Value, std::pair<const StepRecord*, std::string>> updated;
  /// The placeholders for one expert's tensors, each with its batched form (null for an expert's
  /// input).
  llvm::DenseMap<mlir::Value, mlir::Value> batches;
  const ExpertTrace* expertTrace = nullptr;
  /// The position in each scan whose body is being traced, the outermost first.
  std::vector<mlir::Value> scanPositions;
  /// What the bodies of finished scans have computed for one step.
  llvm::DenseSet<mlir::Value> stepValues;
  /// The results of `grad`.
  llvm::DenseSet<mlir::Value> gradients;
  uint64_t tensorsMade = 0;
};

struct ScopeNode {
  std::shared_ptr<GraphRecord> graph;
  std::shared_ptr<const ScopeNode> parent;
  std::string path;
  Here here;
  /// From `Scope::sharing`: the scope that owns the parameters and states, or null for this one.
  std::shared_ptr<const ScopeNode> owner = {};
  /// From `Scope::reuse`: what tells this use's random ops from those of the others.
  std::string use = {};
  bool isDecoding = false;
};

struct Node {
  /// The scope that ops on this tensor are taken to be in. It keeps the graph alive.
  std::shared_ptr<const ScopeNode> scope;
  mlir::Value value;
  Shape shape;
  DType dtype;
  /// Later tensors have greater numbers.
  uint64_t number;
};

/// The way into the public classes' private members.
class Access {
public:
  static const Node* node(const Tensor& tensor) { return tensor.node_.get(); }
  static const std::shared_ptr<const ScopeNode>& node(const Scope& scope) { return scope.node_; }
  static const std::shared_ptr<GraphRecord>& record(const Graph& graph) { return graph.record_; }

  static Tensor tensor(std::shared_ptr<const ScopeNode> scope, mlir::Value value);
  static Scope scope(std::shared_ptr<const ScopeNode> node);
  static Step step(StepRecord& record);
  static Update update(StepRecord& record);

  /// The line and the scope of the CallSites that are open on this thread, outermost first.
  static Here callerOr(Here here);
  static std::shared_ptr<const ScopeNode> outermostLayer();
  static std::shared_ptr<const ScopeNode> innermostLayer();
};

Scope rootOf(const std::shared_ptr<GraphRecord>& graph);

/// What an entry point returns for an output: one that comes straight from an fp32 region has no
/// reason to round.
mlir::Value unrounded(mlir::Value output);

/// The paths that a pattern selects, sorted.
std::vector<std::string> selectParameters(const GraphRecord& graph, std::string_view pattern);

} // namespace ingot::detail
