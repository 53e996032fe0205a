// The ways to trade time for memory. Each kind is a ladder of rungs, and a plan stands at some
// height on every ladder. To add a kind, write a function that gives its ladder, list it in
// `laddersOf` in choose_plan.cpp, and write the pass that obeys its marks.
#pragma once

#include "passes/memory/value_graph.h"
#include "passes/plan/plan.h"

#include <mlir/IR/IRMapping.h>

#include <cmath>
#include <functional>

namespace ingot::passes {

/// The module that a plan is written into: the one whose ladders these are, or a clone of it.
struct Draft {
  /// Marks this module's counterpart of `op`, which may be the module itself. Default: a unit.
  void mark(Operation* op, llvm::StringRef name, mlir::Attribute value = {}) const {
    clones.lookupOrDefault(op)->setDiscardableAttr(
        name, value ? value : mlir::UnitAttr::get(op->getContext()));
  }
  void unmark(Operation* op, llvm::StringRef name) const {
    clones.lookupOrDefault(op)->removeDiscardableAttr(name);
  }

  mlir::IRMapping clones;
};

struct Rung {
  /// The seconds that the rung costs for each byte that it frees.
  double price() const { return bytes > 0 ? seconds / static_cast<double>(bytes) : HUGE_VAL; }

  /// Estimates, for one micro-batch. They order and guide the search, which measures every size
  /// that it relies on. A rung that may free nothing says 0 bytes, and comes last.
  double seconds = 0;
  int64_t bytes = 0;
  /// For the report, which joins equal actions and subjects: "Recomputes", "block/*/mlp".
  std::string action;
  std::string subject;
  /// Called after those of all lower rungs.
  std::function<void(const Draft&)> apply;
};

struct Ladder {
  /// Should be sorted by price, the cheapest first.
  std::vector<Rung> rungs;
  /// The user has asked for this many rungs, with or without a budget.
  size_t required = 0;
  /// The ladder's highest rungs may take more memory than they free.
  bool mayOvershoot = false;
};

/// Marks the weights whose 16-bit copies are worth keeping. Each rung takes one mark off again.
Ladder keepWeightCopies(mlir::ModuleOp module);
/// Likewise for the gradients of attention that should read a stored dropout mask.
Ladder keepDropoutMasks(mlir::ModuleOp module);

/// Each rung stops saving one value. With `beyond`, it goes on past those that `level` requires.
Ladder recomputeLadder(const ValueGraph& graph, RecomputeLevel level, bool beyond);

/// Each rung cuts one loop into segments; see segment_scans.cpp.
Ladder segmentLadder(const ValueGraph& graph, RecomputeLevel level);

/// See defer_tied_gradient.cpp.
Ladder tiedGradientLadder(Function entry);

/// Each rung moves one more kind of tensor to a GPU's host.
Ladder stateOffloadLadder(mlir::ModuleOp module);
Ladder activationOffloadLadder(mlir::ModuleOp module, ArrayRef<ValueGraph> graphs);

/// Each rung gathers one more of ZeRO-3's weights twice.
Ladder gatherLadder(mlir::ModuleOp module, ArrayRef<ValueGraph> graphs);
/// A single rung, which gives up overlapping the ranks' traffic with kernels.
Ladder overlapLadder(mlir::ModuleOp module);

/// The path of the op's layer, with its numbers as '*'.
std::string layerPattern(Operation* op);

} // namespace ingot::passes
