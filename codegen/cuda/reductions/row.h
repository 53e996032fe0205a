// What the threads of one row do, wherever a kernel puts them. Each sweep computes what it needs
// from the operands again, which by then are in registers, in shared memory or in the cache.
#pragma once

#include "codegen/cuda/reductions/reducers.h"
#include "codegen/cuda/source/strip.h"

#include <functional>

namespace ingot::codegen::cuda {

/// The most shared memory that `combineRow` takes in one kernel.
inline constexpr int64_t kCombineRowBytes = 512;

/// Thread t of a row takes strips t, t + threads, ..., and adds their elements one after another.
struct RowShape {
  static constexpr int64_t kLongRowThreads = 512;

  static RowShape of(const Kernel& kernel, SumOrder order);

  bool isLong() const { return threads == kLongRowThreads; }

  int64_t width;
  int64_t threads;
  /// How many strips a thread has in flight at once. This alone does not affect the order.
  int64_t batch;
};

/// The code needs a variable `lane`: the thread's number among those of its row.
class RowPrinter {
public:
  /// `teams` is the number of rows that a block works on at once.
  RowPrinter(const Kernel& kernel, SumOrder order, int64_t teams, Source& source)
      : kernel_(kernel), order_(order), shape_(RowShape::of(kernel, order)), teams_(teams),
        s_(source) {}

  /// Returns the names of the thread's own parts of these reductions.
  std::vector<std::string> sweep(const Point& row, llvm::ArrayRef<Reduction> reductions);
  /// All sweeps. Afterwards `row` knows the row's results.
  void reduce(Point& row);
  void store(Point& row);
  /// Each strip of the thread. The code has the strip's first `column`, and its number `n` in its
  /// batch.
  void forEachStrip(const Point& row, llvm::function_ref<void(Strip&)> body);

  /// If set, gives each strip of a sweep the operands that the kernel has loaded already.
  std::function<void(Strip&)> supply;
  /// For the result of each reduction across rows, the array of packs that collects it.
  llvm::DenseMap<mlir::Value, std::string> columnTotals;

private:
  /// Strips of one thread, the first at `first`; some may lie beyond the row if `isRagged`.
  struct Batch {
    int64_t strips;
    bool isRagged;
    /// All columns of the batch are below this one.
    int64_t end;
  };

  void forBatches(llvm::function_ref<void(Batch)> body);
  void forStrips(const Point& row, Batch batch, llvm::function_ref<void(Strip&)> body);
  void hoistAll(Point& row) const;

  const Kernel& kernel_;
  SumOrder order_;
  RowShape shape_;
  int64_t teams_;
  Source& s_;
};

} // namespace ingot::codegen::cuda
