#include "codegen/writer/repeat_writer.h"

#include "codegen/backend/addresses.h"
#include "ir/analysis/indexing.h"

namespace ingot::codegen {

int64_t RepeatWriter::add(llvm::ArrayRef<mlir::Operation*> launch, uint32_t first,
                          Footprint& footprint) {
  const ir::Loop* loop = storage_.scans().loopOf(launch.front());
  if (!loop)
    return 1;
  const auto steps = static_cast<uint32_t>(loop->steps());
  if (std::exchange(latest_, loop) != loop)
    entry_.repeats.emplace_back(first, first, steps);
  entry_.repeats.back() = {entry_.repeats.back().first(),
                           static_cast<uint32_t>(entry_.commands.size()), steps};

  std::map<int64_t, format::Window> windows;
  const auto follow = [&](mlir::Value value, std::vector<format::Buffer>& touched) {
    const mlir::Value whole = ir::storageOf(value).buffer;
    const ir::Slot slot = storage_.slotOf(whole);
    if (slot.stride == 0)
      return;
    const uint32_t period = slot.alternates ? 2 : steps;
    const int64_t offset = offsetOf(whole);
    windows.try_emplace(offset, offset, ir::bytesOf(whole), slot.stride, period,
                        !slot.alternates && loop->isReverse());
    const int64_t farthest = slot.stride * (period - 1);
    touched.emplace_back(0, offset + std::min<int64_t>(farthest, 0),
                         std::abs(farthest) + ir::bytesOf(whole));
  };
  for (mlir::Operation* op : launch) {
    for (const mlir::Value operand : op->getOperands())
      follow(operand, footprint.reads);
    for (const mlir::Value result : op->getResults())
      follow(result, footprint.writes);
  }
  for (const auto& command : llvm::drop_begin(entry_.commands, first))
    llvm::append_range(command->windows, llvm::make_second_range(windows));
  return steps;
}

} // namespace ingot::codegen
