// Sharding propagation: decides how every op of an entry point runs, from the few splits that a
// policy starts with.
#pragma once

#include "ir/scans.h"
#include "passes/sharding/rewriter.h"

namespace ingot::passes::sharding {

bool convertsFloats(Operation* op);
/// Whether the ranks' results of an op with a partial scheme only need adding up.
bool givesPlainSum(Operation* op);
/// The shape that the model gives to a matmul's rows, such as [batch, time, width].
ArrayRef<int64_t> unflattenedShape(Value value);
/// Along time in [batch, time, ...], and along the rows of a matrix; null if they are too few.
SplitAttr sequenceSplit(Value value, MeshAxes axes);
/// The line that declares a step, or else one that declares a parameter.
mlir::Location lineOfModel(mlir::ModuleOp module);

class Propagator {
public:
  /// For an op to follow its users, those that are replicated may be split as well, if they then
  /// come to a reduction within `lookahead` ops.
  explicit Propagator(Function function, int lookahead = 0)
      : entry(function), scans(function.front()), lookahead_(lookahead) {}
  virtual ~Propagator() = default;

protected:
  void sweep();
  /// Must adopt a scheme.
  virtual void followOperands(Operation* op) = 0;

  void adopt(Operation* op, const Scheme& scheme);
  /// Of the schemes that take an operand as it is split, the one that moves the fewest elements.
  Scheme cheapestScheme(Operation* op);
  SplitAttr wantedBy(mlir::OpOperand& use) const {
    return plan.schemes.at(use.getOwner()).operands[use.getOperandNumber()];
  }

  Function entry;
  /// A loop runs whole on every rank, so that no step waits for a collective.
  Scans scans;
  Plan plan;
  /// The ops whose splits are those of sequence parallelism, which give way to any other.
  llvm::DenseSet<Operation*> bySequence;

private:
  using Changes = SmallVector<std::pair<Operation*, Scheme>>;

  int64_t movedBy(Operation* op, const Scheme& scheme) const;
  void followUsers(Operation* op);
  /// Whether all users take the op's results in these splits, once `changes` are made.
  bool servesAll(Operation* op, ArrayRef<SplitAttr> results, int lookahead, Changes& changes) const;

  int lookahead_;
};

} // namespace ingot::passes::sharding
