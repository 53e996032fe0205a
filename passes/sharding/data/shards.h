// How ZeRO cuts a tensor into flat shards, and how the data-parallel ranks hold each state.
#pragma once

#include "passes/sharding/rewriter.h"

namespace ingot::passes {

using namespace ingot::ir;

/// The gradient norm first sums blocks of this many elements of a tensor that has `count`. The
/// length depends on nothing else, and shards are whole blocks, so the mesh changes no bit.
int64_t normBlock(int64_t count);

/// The split of a tensor of `type` into one shard for each rank along `axes`.
SplitAttr flatSplit(Type type, MeshAxes axes);
inline sharding::Parts shardsOf(Builder& b, Value whole, MeshAxes axes) {
  return {b, flatSplit(whole.getType(), axes), shapeOf(whole)};
}
/// Sets kPrefetched or kDeferred on the op of a collective's result.
inline Value overlapped(Value collective, const AttrKey<mlir::UnitAttr>& how) {
  how.set(collective.getDefiningOp());
  return collective;
}

enum class Holding : uint8_t {
  replicated,
  /// Each rank has its shard.
  shard,
  /// Each rank has all shards, and updates its own.
  allShards,
  /// Each rank has the sum over its own micro-batches.
  partialSum,
};

struct HeldState {
  StateOp state;
  Holding holding = Holding::replicated;
  /// The mesh axes along which ranks need the same elements of the state.
  MeshAxes axes = MeshAxes::none;
};
/// All of a module's states, by name.
using HeldStates = llvm::StringMap<HeldState>;

// The parts of the data-parallel pass. Each leaves dead ops behind.

/// In an entry that runs the model: gathers each weight for the forward and the backward pass.
void gatherWeights(Function entry, const HeldStates& states);
/// In an entry that sets state: computes only this rank's shards, as far as the ops allow.
void shardUpdate(Function entry, Symbols& symbols, const HeldStates& states);

} // namespace ingot::passes
