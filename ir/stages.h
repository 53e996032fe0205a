// The conventions of a pipeline; ods/stages.td has its ops. From `split-stages` on, an entry point
// is one function for each chunk of the model. A function's ops run in *turns*, with other turns
// and other micro-batches in between: receives open a turn, and sends close it.
//
// A training step's turns are those of `Turn`. Any other entry point has one chunk on each stage,
// and its turns count the messages that lie behind an op.
#pragma once

#include "ir/sharding.h"

#define GET_OP_CLASSES
#include "ir/ods/stages.h.inc"

namespace ingot::ir {

inline int64_t stagesOf(Operation* op) { return meshOf(op).getPipeline(); }

inline bool isMessage(Operation* op) { return mlir::isa_and_nonnull<SendOp, ReceiveOp>(op); }

/// The symbol of a chunk's function. The first has the entry point's own.
inline std::string chunkName(llvm::StringRef entry, int64_t chunk) {
  return (chunk == 0 ? "" : "#" + std::to_string(chunk)) + entry.str();
}

/// The stage that runs a function; nothing if all do.
inline std::optional<int64_t> stageOf(Function function) {
  const mlir::IntegerAttr chunk = kModelChunk.of(function);
  return chunk ? std::optional(chunk.getInt() % stagesOf(function)) : std::nullopt;
}

/// Checks that a module's chunks, homes and holders fit its pipeline.
mlir::LogicalResult verifyStages(mlir::ModuleOp module);

} // namespace ingot::ir
