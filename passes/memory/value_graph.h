// An entry point before fusion, as the values that its kernels will store. Everything between two
// of them is cheap, and is computed by whichever kernel needs it.
#pragma once

#include "passes/passes.h"

#include <llvm/ADT/BitVector.h>

namespace ingot::passes {

struct ValueGraph {
  explicit ValueGraph(Function entry);

  struct Node {
    /// The op may also be a write or the return.
    Operation* op;
    int64_t bytes = 0;
    double seconds = 0;
    /// What one run of it reads and writes, and how often its loop runs it.
    double movedBytes = 0;
    double runs = 1;
    bool backward = false;
    /// The value can be written over an input of its own size.
    bool inPlace = false;
    /// The nodes that it reads, which all come before it. States and inputs are not nodes.
    SmallVector<size_t, 4> inputs;
  };

  /// How the memory fills under a choice of what to keep. Times are positions of nodes.
  struct Profile {
    int64_t peakBytes = 0;
    size_t peakTime = 0;
    /// For each node: when the forward pass last reads it, and when the backward pass first does.
    std::vector<std::pair<size_t, size_t>> idle;
  };
  /// A forward node that is not `kept` is computed again when the backward pass first needs it.
  Profile profile(const llvm::BitVector& kept) const;

  /// What computing `node` again takes: itself, and all below it that is not `kept`.
  SmallVector<size_t> cone(size_t node, const llvm::BitVector& kept) const;

  /// In the order of their ops.
  std::vector<Node> nodes;
  /// The forward nodes that a backward node reads.
  llvm::BitVector saved;
  /// The nodes of loops, which cannot be computed again one by one. They are always kept.
  llvm::BitVector pinned;
  /// The forward ops that are not nodes.
  SmallVector<Operation*> inlined;
  Function entry;
};

/// The forward nodes to keep at the levels `selective` and `full`.
llvm::BitVector keptBySelective(const ValueGraph& graph);
llvm::BitVector keptByFull(const ValueGraph& graph);

} // namespace ingot::passes
