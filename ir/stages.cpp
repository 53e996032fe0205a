#include "ir/stages.h"

#include <llvm/ADT/MapVector.h>

namespace ingot::ir {
namespace {

mlir::LogicalResult verifyState(StateOp state, int64_t chunks) {
  if (const mlir::IntegerAttr home = kHome.of(state); home && home.getInt() >= chunks)
    return state.emitOpError() << "needs one of " << chunks << " chunks for '" << kHome << "'";
  const mlir::DenseI64ArrayAttr holders = kHolders.of(state);
  const auto exists = [&](int64_t stage) { return stage >= 0 && stage < stagesOf(state); };
  if (holders && (holders.empty() || !llvm::all_of(holders.asArrayRef(), exists)))
    return state.emitOpError() << "needs some of " << stagesOf(state) << " stages for '" << kHolders
                               << "'";
  return mlir::success();
}

/// The function must be the chunk `expected` of its entry point, or else no chunk.
mlir::LogicalResult verifyFunction(Function function, int64_t expected, int64_t chunks,
                                   const Symbols& symbols) {
  const mlir::IntegerAttr chunk = kModelChunk.of(function);
  if (chunk && chunk.getInt() != expected)
    return function.emitOpError() << "needs " << expected << " for '" << kModelChunk << "'";
  if (const auto slots = kSlots.of(function);
      slots ? !chunk || slots.size() != 2
            : chunk && hasRun(function->getParentOfType<mlir::ModuleOp>(), Stage::memory_plan))
    return function.emitOpError() << "needs two numbers in '" << kSlots << "' if it is a chunk";
  for (Operation& op : function.front()) {
    if (auto handOver = mlir::dyn_cast<HandOverOp>(op);
        handOver && std::cmp_greater_equal(std::max(handOver.getFrom(), handOver.getTo()), chunks))
      return op.emitOpError() << "needs two of " << chunks << " chunks";
    if (chunk && (isMessage(&op) || op.hasAttr(kLaunch)) && !op.hasAttr(kTurn))
      return op.emitOpError() << "lacks the attribute '" << kTurn << "'";
    const auto name = op.getAttrOfType<mlir::FlatSymbolRefAttr>("state");
    const StateOp state = name ? symbols.state(name.getValue()) : nullptr;
    const auto holders = state ? kHolders.of(state) : nullptr;
    if (!chunk && (holders || isMessage(&op)))
      return function.emitOpError()
             << "is one stage's, but lacks the attribute '" << kModelChunk << "'";
    if (holders && !llvm::is_contained(holders.asArrayRef(), stageOf(function)))
      return op.emitOpError() << "runs on a stage that is not among the '" << kHolders << "' of "
                              << name;
  }
  return mlir::success();
}

} // namespace

mlir::LogicalResult verifyStages(mlir::ModuleOp module) {
  const int64_t stages = stagesOf(module);
  const PipeliningAttr pipelining = kPipelining.of(module);
  if (pipelining ? stages == 1 || pipelining.getChunks() < 1 ||
                       pipelining.getChunks() > kMostChunks / stages
                 : stages > 1)
    return module.emitOpError() << "needs '" << kPipelining << "' if and only if it has several "
                                << "stages, and at most " << kMostChunks << " chunks";
  const int64_t chunks = pipelining ? stages * pipelining.getChunks() : 0;
  for (const StateOp state : module.getOps<StateOp>())
    if (failed(verifyState(state, chunks)))
      return mlir::failure();

  const Symbols symbols(module);
  // By entry point: the chunks so far, and the first of them.
  llvm::MapVector<mlir::Attribute, std::pair<int64_t, Function>> seen;
  for (const Function function : module.getOps<Function>()) {
    const bool isChunk = function->hasAttr(kModelChunk);
    const int64_t expected =
        isChunk ? seen.try_emplace(kEntry.of(function), 0, function).first->second.first++ : 0;
    if (failed(verifyFunction(function, expected, chunks, symbols)))
      return mlir::failure();
  }
  for (auto [count, first] : llvm::make_second_range(seen))
    if (!pipelining || count != (phaseOf(first) == Phase::accumulate ? chunks : stages))
      return first.emitOpError() << "needs a function with '" << kModelChunk << "' for each chunk";
  return mlir::success();
}

} // namespace ingot::ir
