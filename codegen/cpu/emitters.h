// One emitter for each kind of fusion. Each writes the code of one task and returns how many tasks
// there are. No sum's order depends on that number, nor on the target.
#pragma once

#include "codegen/cpu/evaluator.h"

namespace ingot::codegen::cpu {

int64_t emitLoop(KernelBuilder& k);
int64_t emitRowReduction(KernelBuilder& k);
int64_t emitColumnReduction(KernelBuilder& k);
/// A grouped product too.
int64_t emitMatmul(KernelBuilder& k);
/// Emits nothing for a matmul that the tiled kernel does better.
std::optional<int64_t> emitFewRowMatmul(KernelBuilder& k);
int64_t emitGather(KernelBuilder& k);
int64_t emitScatter(KernelBuilder& k);
int64_t emitUpdate(KernelBuilder& k);
int64_t emitRowUpdate(KernelBuilder& k);
int64_t emitAttentionForward(KernelBuilder& k);
/// For one query a head, without dropout, a window or a soft cap.
int64_t emitOneQueryAttention(KernelBuilder& k);
int64_t emitAttentionBackward(KernelBuilder& k);

/// Elements in a task that only streams through memory: enough to hide the cost of taking a task,
/// and few enough for threads to finish together.
inline constexpr int64_t kTaskElements = 8192;

/// Runs the kernel's stores for columns [begin, end) of the row at which `row` stands. `anchor`
/// gives the anchor's result for the vector at a column.
void storeRow(KernelBuilder& k, Evaluator row, Val begin, Val end,
              llvm::function_ref<Val(Val column, Mask mask)> anchor = {});

} // namespace ingot::codegen::cpu
