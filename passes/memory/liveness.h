// Liveness: when values need their bytes. The memory plan packs buffers by it, the search for what
// to recompute finds its peak by it, and the program reports its occupancy by it.
#pragma once

#include "ir/analysis/scan_storage.h"

#include <vector>

namespace ingot::passes {

/// Bytes that are needed from one time to another, both included.
struct LiveRange {
  int64_t bytes;
  int64_t first;
  int64_t last;
};

/// The bytes that are live at each of the times 0 to `times` - 1.
std::vector<int64_t> liveBytes(llvm::ArrayRef<LiveRange> ranges, int64_t times);

/// The last uses of the values in a scheduled entry point. Times are launches.
class Liveness {
public:
  /// The time of a write to a state, and of the return.
  static constexpr int64_t kAfterAll = INT64_MAX;

  explicit Liveness(ir::Function entry);

  static int64_t launchOf(mlir::Operation* op);

  const ir::ScanStorage& storage() const { return storage_; }

  /// The first launch that writes the buffer of an op's result. In a loop, a buffer that lasts from
  /// step to step is in use from the loop's start.
  int64_t firstUse(mlir::OpResult result) const;
  /// The last launch that needs a buffer's owner, apart from the op `besides`; -1 if none does.
  int64_t lastUse(mlir::Value value, mlir::Operation* besides = nullptr) const;

private:
  struct Uses {
    mlir::Operation* lastUser = nullptr;
    int64_t last = -1;
    int64_t beforeLast = -1;
  };

  /// Whether the buffer is of use only within one step of the op's loop, or the op is in none.
  bool isLocal(mlir::Value value, mlir::Operation* op) const;
  void addUse(mlir::Value value, mlir::Operation* op);

  ir::ScanStorage storage_;
  /// The first and the last launch of each loop.
  llvm::DenseMap<const ir::Loop*, std::pair<int64_t, int64_t>> spans_;
  llvm::DenseMap<mlir::Value, Uses> uses_;
};

} // namespace ingot::passes
