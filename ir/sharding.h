// The mesh of a module, the shardings of its states, and the ops that work across ranks; the
// attributes are in ods/sharding.td. All ranks run one module (SPMD), and only the state `kRank`
// tells them apart.
#pragma once

#include "ir/builder.h"
#include "ir/module.h"

namespace ingot::ir {

/// The mesh axes along which ranks work on different micro-batches.
inline constexpr MeshAxes kDataAxes = MeshAxes::data | MeshAxes::expert;
/// Those along which ranks need the same weights, and each has a part of their gradients.
inline constexpr MeshAxes kReplicaAxes = kDataAxes | MeshAxes::context;
/// Kernels find their place on the mesh in f32 arithmetic, which is exact up to here.
inline constexpr int kMostRanks = 1 << 20;
/// Of a pipeline, on all its stages together.
inline constexpr int kMostChunks = 256;
inline constexpr int kLastZeroStage = 3;

inline MeshAttr meshOf(const Builder& b) { return meshOf(b.getBlock()->getParentOp()); }
/// Of the module that is or holds `op`.
ParallelismAttr parallelismOf(Operation* op);

/// Without the attribute: replicated, in the state's own shape.
ShardingAttr shardingOf(StateOp state);
/// On several ranks, from the tensor-parallel pass on, every state must have the attribute, so that
/// one that is missing cannot pass for replication. This gives it to the replicated states.
void addReplicatedShardings(mlir::ModuleOp module);
/// Adds a split to a state's sharding, and gives the state the type of one rank's part.
void splitState(StateOp state, SplitAttr split);
/// The axes along which ranks need the same elements of a state, and `accumulate` adds their
/// values: those that ZeRO may use. `context` is among them only for a parameter and its states,
/// from the context-parallel pass on, and if it is adjacent to the others.
MeshAxes replicaAxesOf(StateOp state);
/// The ZeRO stage that applies to a parameter: 0 if it has no replicas, or is kept unsharded.
int64_t zeroStageOf(StateOp parameter);

/// Checks the mesh and the ZeRO stage of a module, and the shardings and hints of its states.
mlir::LogicalResult verifyShardings(mlir::ModuleOp module);
/// Checks that `axes` are axes of the mesh, and form a group that a program can name.
mlir::LogicalResult verifyMeshAxes(Operation* op, MeshAxes axes);

/// This rank's position in its group along `axes`, an i32 scalar.
Term positionIn(Builder& b, Symbols& symbols, MeshAxes axes);

// The collectives among the N ranks along `axes`. If N is 1 they only reshape.

/// [...] -> [N, ...]
Term allGather(Builder& b, Value x, MeshAxes axes);
/// [N, ...] -> [N, ...]
Term allToAll(Builder& b, Value x, MeshAxes axes);
/// [N, ...] -> [...]
Term reduceScatter(Builder& b, Value x, MeshAxes axes);
Term allReduce(Builder& b, Reducer reducer, Value x, MeshAxes axes);

} // namespace ingot::ir
