// How a module's work and state are shared among ranks. Every rank runs the same module; all that
// tells them apart is the state `kRank`.
#pragma once

#include "ir/builder.h"
#include "ir/module.h"

namespace ingot::ir {

/// What the user asked for, stored in the module. The ranks of one tensor group are neighbours:
///
///     8 ranks, tensor 2, experts 2:   tensor   (0 1) (2 3) ...     data      (0 2 4 6) (1 3 5 7)
///                                     experts  (0 2) (4 6) ...     replicas  (0 4) (2 6) ...
struct Sharding {
  static Sharding of(mlir::ModuleOp module);
  void storeIn(mlir::ModuleOp module) const;

  /// The ranks that work on one micro-batch.
  RankGroup tensor() const { return {1, tensorParallel}; }
  /// The ranks that work on different ones.
  RankGroup data() const { return {tensorParallel, ranks / tensorParallel}; }
  /// The data ranks that hold all experts between them, and those that hold the same ones.
  RankGroup experts() const { return {tensorParallel, expertParallel}; }
  RankGroup replicas() const {
    return {tensorParallel * expertParallel, data().size / expertParallel};
  }

  int64_t ranks = 1;
  int64_t zero = 0;
  int64_t tensorParallel = 1;
  int64_t expertParallel = 1;
  bool sequenceParallel = false;
  bool nativeReduction = false;
  int64_t bucketBytes = 0;
};

/// An axis that the members of a group share out. Each of its segments is cut into parts of
/// ceil(length / group.size), and a member holds its part of each, with zeros past a segment's end.
struct Split {
  bool operator==(const Split&) const = default;

  RankGroup group;
  int64_t axis = 0;
  Dims segments;
};

/// How the tensor that a state holds on one rank comes from the whole: `format::Partition`.
struct Partition {
  /// Of a state that has none: the whole, in the state's own shape.
  static Partition of(StateOp state);
  void storeIn(StateOp state) const;

  bool isWhole() const { return splits.empty() && !shards && !summed; }

  Dims shape;
  SmallVector<Split, 2> splits;
  /// After the splits, the elements are laid in a row, padded and cut into equal pieces.
  std::optional<RankGroup> shards;
  /// The whole is the sum of what the members hold.
  std::optional<RankGroup> summed;
};

/// This rank's position in its group, an i32 scalar.
Term positionIn(Builder& b, Symbols& symbols, RankGroup group);

// In a group of one these only reshape.

/// [...] -> [size, ...]
Term allGather(Builder& b, Value x, RankGroup group);
/// [size, ...] -> the same.
Term allToAll(Builder& b, Value x, RankGroup group);
/// [size, ...] -> [...]
Term reduceScatter(Builder& b, Value x, RankGroup group);
Term allReduce(Builder& b, Reducer reducer, Value x, RankGroup group);

} // namespace ingot::ir
