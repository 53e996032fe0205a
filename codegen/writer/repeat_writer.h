#pragma once

#include "codegen/backend/stream_order.h"
#include "ir/analysis/scan_storage.h"

namespace ingot::codegen {

/// Turns the loops of an entry point into repeats of its commands.
class RepeatWriter {
public:
  RepeatWriter(ir::Function function, format::EntryT& entry) : storage_(function), entry_(entry) {}

  /// Takes the launch whose commands start at `first` and are the entry's last. If it is in a loop,
  /// they get their windows, and `footprint` the bytes of all steps. Gives the times that it runs.
  int64_t add(llvm::ArrayRef<mlir::Operation*> launch, uint32_t first, Footprint& footprint);

private:
  ir::ScanStorage storage_;
  format::EntryT& entry_;
  const ir::Loop* latest_ = nullptr;
};

} // namespace ingot::codegen
