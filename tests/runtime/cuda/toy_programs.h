// Programs for the simulated GPU, built by hand over toy_kernels.cu.
#pragma once

#include "tests/runtime/toy_program.h"

namespace ingot::test {

/// Trains "weights" [256], which start at seed + their index, on "ids" [2,3]. A weight's gradient
/// is how often its id occurs, the loss is the sum of each micro-batch's first id, and the output
/// "stream" is the random stream that the last micro-batch saw. It predicts the boolean "flags" [8]
/// with their halves swapped. The states "average", "big" and "switches" are only there to be read.
format::ProgramT gpuTraining();

/// Of a product of 3 x 5 and 5 x 4 matrices.
struct ToyGemm {
  static constexpr int64_t kRows = 3, kDepth = 5, kColumns = 4;
  /// The elements of each state.
  static constexpr int64_t kElements = 128;

  /// Where matrices lie in their state, in elements.
  struct View {
    int64_t offset, batchStride, rowStride, columnStride;

    int64_t at(int64_t batch, int64_t row, int64_t column) const {
      return offset + (batch * batchStride) + (row * rowStride) + (column * columnStride);
    }
  };

  format::Element operands = format::Element::F32;
  format::Element result = format::Element::F32;
  int64_t batch = 1;
  View lhs = {0, 15, 5, 1};
  View rhs = {0, 20, 4, 1};
  View out = {0, 12, 4, 1};
  /// -1 for no bias.
  int64_t biasOffset = -1;
};

/// A prediction that multiplies the states "lhs" and "rhs" into "result", adding "bias". Its
/// fallback also sets the state "fallback" to 1.
format::ProgramT gpuGemm(const ToyGemm& toy);

} // namespace ingot::test
