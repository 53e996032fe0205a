// A transposed convolution as ordinary ones, so that it multiplies no zeros between its inputs.
//
// With a stride of 2, a kernel of 3 and a padding of 1, x[2q] has the one term y[q] w[1], and
// x[2q + 1] has y[q] w[2] + y[q + 1] w[0]. Each phase slides over y with some taps, in reverse.
#pragma once

#include "ir/transforms/sliding.h"

namespace ingot::passes {

/// Neighbouring phases of one axis that read the same windows of y.
struct Phases {
  /// Its size is 0 if no tap reaches these phases.
  ir::Slide slide;
  /// For each phase, the tap of the filter that each tap of a window meets.
  std::vector<ir::Dims> taps;
};

/// All phases, in order, of an axis of `length` that `forward` slides over.
std::vector<Phases> phasesOf(const ir::Slide& forward, int64_t length);

/// The filter for a choice of phases on each axis, as rows of `weight` [kernel..., inputs, groups
/// outputs]: [groups phase... inputs tap..., outputs].
ir::Term filterOf(ir::Builder& b, mlir::Value weight, int64_t groups, llvm::ArrayRef<Phases> axes);

} // namespace ingot::passes
