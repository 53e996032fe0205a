// How ZeRO cuts a tensor into shards, and how the data ranks hold each state.
#pragma once

#include "ir/sharding.h"
#include "passes/passes.h"

namespace ingot::passes {

/// The gradient norm first sums blocks of this many elements of a tensor that has `count`. It
/// depends on nothing else, and shards are whole blocks, so the number of ranks changes no bit.
int64_t normBlock(int64_t count);

/// A tensor's elements in a row, padded, as one equal shard for each member of a group.
struct Cut {
  int64_t count() const { return product(shape); }
  int64_t block() const { return normBlock(count()); }
  /// The elements of one shard.
  int64_t length() const;
  int64_t padding() const { return group.size * length() - count(); }

  /// The whole tensor -> [members, length], with zeros.
  Term padded(Builder& b, Value whole) const;
  /// All shards, in any shape -> the whole tensor.
  Term unpadded(Builder& b, Value shards) const;
  /// This rank's shard -> the whole tensor. `overlap` is the collective's mark from overlap.h.
  Term gathered(Builder& b, Value shard, llvm::StringRef overlap) const;

  Dims shape;
  RankGroup group;
};

enum class Holding : uint8_t {
  /// Each rank has its shard.
  shard,
  /// Each rank has all shards, and updates its own.
  allShards,
  /// Each rank has the whole sum over its own micro-batches.
  ownSum,
};

struct HeldState {
  StateOp state;
  Holding holding;
  Cut cut;
};

/// By name. A state that is not here is whole, and the same on all data ranks.
using HeldStates = llvm::DenseMap<mlir::Attribute, HeldState>;

/// Null for any other state.
template <class Op> const HeldState* heldBy(const HeldStates& states, Op op) {
  const auto found = states.find(op.getStateAttr().getAttr());
  return found == states.end() ? nullptr : &found->second;
}

/// The data ranks that have the same elements of a state: all, unless they share out its experts.
RankGroup copiesOf(StateOp state);

// The parts of the data-parallel pass. Each leaves dead ops behind.

/// Adds the other data ranks' terms wherever a micro-batch adds its own to a state.
void exchangeTerms(Function entry, Symbols& symbols, const HeldStates& states);
/// In an entry that runs the model: gathers each weight for the forward and the backward pass.
void gatherWeights(Function entry, const HeldStates& states);
/// In an entry that sets state: computes only this rank's shards, as far as the ops allow.
void shardUpdate(Function entry, Symbols& symbols, const HeldStates& states);

} // namespace ingot::passes
