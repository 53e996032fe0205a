#pragma once

#include "ir/transforms/sliding.h"

namespace ingot::passes {

/// Pads each tensor of an entry point once for each set of margins.
class Padder {
public:
  /// The slides over one axis.
  using Slides = llvm::SmallVector<ir::Slide*>;

  /// Pads x for all the slides of each axis, which then start from the result's edge.
  mlir::Value pad(ir::Builder& b, mlir::Value x, llvm::ArrayRef<Slides> axes) {
    for (int64_t axis = std::ssize(axes); axis > 0; --axis) {
      int64_t before = 0;
      int64_t after = 0;
      for (const ir::Slide* slide : axes[axis - 1]) {
        before = std::max(before, slide->padding);
        after = std::max(after, slide->end() - ir::shapeOf(x)[axis]);
      }
      for (ir::Slide* slide : axes[axis - 1])
        slide->padding -= before;
      mlir::Value& known = padded_[{x, axis, before, after}];
      x = known = known ? known : mlir::Value(ir::pad(b, x, axis, before, after));
    }
    return x;
  }

private:
  llvm::DenseMap<std::tuple<mlir::Value, int64_t, int64_t, int64_t>, mlir::Value> padded_;
};

} // namespace ingot::passes
