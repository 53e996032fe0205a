// Runs a graph on all ranks of one tensor group, or of any other layout, in the reference
// interpreter.
#pragma once

#include "passes/debug/interpreted_run.h"
#include "tests/conformance/oracle.h"

#include <mlir/IR/OwningOpRef.h>

namespace ingot::test {

class TensorGroup {
public:
  struct Options {
    int ranks = 1;
    bool sequenceParallel = false;
    DType precision = f32;
  };

  TensorGroup(const Graph& graph, const Options& options);
  /// For at most two data ranks.
  TensorGroup(const Graph& graph, const Sharding& sharding, DType precision);

  /// Trains a step of two micro-batches, both on `inputs`, and then evaluates and predicts. Gives
  /// "loss", "grad_norm", "evaluation", "predictions", "output/NAME", "gradient/NAME",
  /// "weight/PATH" and "state/PATH", all whole.
  /// Fails the test if two ranks disagree on what both hold, or if any padding is not zero.
  Observation step(const Observation& inputs);

  /// As the passes leave it before they plan memory.
  mlir::ModuleOp module() const { return *partitioned_; }
  /// What the memory plan gives a rank besides its state.
  int64_t transientBytes() const { return ir::kTransientBytes.of(*compiled_).getInt(); }

private:
  mlir::OwningOpRef<mlir::ModuleOp> partitioned_;
  mlir::OwningOpRef<mlir::ModuleOp> compiled_;
  std::unique_ptr<passes::InterpretedRun> run_;
};

/// A random graph, most of whose parameters are split along any axis, in one or two segments.
void growHintedGraph(Experiment& e, bool smooth);

} // namespace ingot::test
