// The unit of work in all kernels that stream through memory.
#pragma once

#include "codegen/cuda/source/grid.h"
#include "codegen/cuda/source/printer.h"

namespace ingot::codegen::cuda {

/// Neighbouring points along one axis that one thread handles, so that it can load and store them
/// in wide accesses. Their values are in packs (see strip.cu).
class Strip {
public:
  /// What a kernel with strips must define first.
  static const std::string_view kDefinitions;

  /// `line` has the indices of the other axes. `start` names an index that `width` divides.
  Strip(const Kernel& kernel, Source& source, Point line, int64_t axis, std::string start,
        int64_t width)
      : kernel_(kernel), source_(source), line_(std::move(line)), axis_(axis),
        start_(std::move(start)), width_(width) {}

  /// Says that a value is `array[e]` at the strip's point e.
  void give(mlir::Value value, const std::string& array) { arrays_[value] = array; }
  /// Loads a value's elements from an address, in aligned accesses of `access` elements.
  void loadFrom(mlir::Value value, const std::string& address, int64_t access);

  /// Loads what `values` need, and prints `body` in a loop whose counter is `e`.
  void forEach(llvm::ArrayRef<mlir::Value> values, llvm::function_ref<void(Point&)> body);
  /// Sets each pack to one of `values`.
  void fill(llvm::ArrayRef<std::string> packs, llvm::ArrayRef<mlir::Value> values);
  /// The name of a new pack that holds `value`.
  std::string operator[](mlir::Value value);

  void write(const Store& store, const std::string& pack);
  /// Computes all values before it writes any, as a kernel that works in place must.
  void store(llvm::ArrayRef<Store> stores);

private:
  const Kernel& kernel_;
  Source& source_;
  Point line_;
  int64_t axis_;
  std::string start_;
  int64_t width_;
  llvm::DenseMap<mlir::Value, std::string> arrays_;
};

/// Declares a pack of `width` elements, or with `extent` such as "[4]" an array of such packs, and
/// returns its name.
std::string declarePack(Source& source, mlir::Type element, int64_t width,
                        llvm::StringRef extent = "");

/// The widest strip along the last axis that every contiguous load and store can move in one
/// access. With that, the threads of a warp leave no gaps between their accesses.
int64_t stripWidth(const Kernel& kernel);

/// Prints the indices of the point at row-major position `flat` among `sizes`, and returns their
/// names. The last one counts in steps of `width`.
std::vector<std::string> unflatten(Source& source, const std::string& flat,
                                   llvm::ArrayRef<int64_t> sizes, int64_t width = 1);

llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<Store> stores);

} // namespace ingot::codegen::cuda
