// Checks of the arguments that convolution, pooling and upsampling share.
#pragma once

#include "frontend/graph/op_site.h"
#include "ir/transforms/sliding.h"

#include <ingot/vision.h>

namespace ingot::detail {

/// A call of `function` on an x of one to three spatial axes.
class SpatialSite : public OpSite {
public:
  /// x is the first of the operands.
  SpatialSite(std::string_view function, Here here, llvm::ArrayRef<Tensor> operands);

  mlir::Value x() const { return x_; }
  int64_t axes() const { return ir::rankOf(x_) - 2; }

  /// Fails with "<function> needs <expected>, but got <received>".
  [[noreturn]] void reject(std::string_view expected, std::string_view received) const;
  /// A number for each axis, none below `least`.
  ir::Dims perAxis(std::string_view what, llvm::ArrayRef<int64_t> given, int64_t least) const;
  /// Sets each slide's count to the windows that fit into x with padding at both ends.
  /// With `ceilMode` the last may overhang that, if it starts before the padding at the end.
  void countWindows(llvm::MutableArrayRef<ir::Slide> slides, bool ceilMode = false) const;
  /// Refuses windows of `channels` whose view no machine could address.
  void checkWindows(llvm::ArrayRef<ir::Slide> slides, int64_t channels) const;

private:
  std::string_view function_;
  mlir::Value x_;
};

} // namespace ingot::detail
