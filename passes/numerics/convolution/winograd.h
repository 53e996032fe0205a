// A 3 x 3 convolution in a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3), after Lavin
// and Gray (2016). A tile of 6 x 6 inputs d and a filter g give 4 x 4 outputs,
//
//   y = A' ((B' d B) * (G g G')) A
//
// and the sum of `*` over the channels is 36 matmuls. Every intermediate value is f32. The error is
// a few times that of a plain sum, and a NaN or an infinity spoils its whole tile.
#pragma once

#include "passes/numerics/convolution/padder.h"

namespace ingot::passes {

class Winograd {
public:
  /// Makes part of the result from its f32 sums.
  using Finish = std::function<mlir::Value(mlir::Value)>;

  /// Whether the convolution has no groups, and would multiply in f32 anyway, as the tiles do.
  static bool suits(mlir::Operation* op, int64_t groups);
  /// Whether Winograd applies to these slides, and saves more than its tiles cost to store. The
  /// tensors of an ungrouped convolution are named as in ir/ods/convolution.td.
  static bool pays(llvm::ArrayRef<ir::Slide> slides, mlir::Value x, mlir::Value y);

  Winograd(ir::Builder& b, Padder& padder, llvm::ArrayRef<ir::Slide> slides, mlir::Value x,
           mlir::Value weight, mlir::Value y, Finish finish);

  mlir::Value convolution();
  mlir::Value transposedConvolution();
  mlir::Value filterGradient();

private:
  mlir::Value paddedX();
  mlir::Value paddedY();

  ir::Builder& b_;
  Padder& padder_;
  mlir::Value x_, weight_, y_;
  Finish finish_;
  /// The tiles of x that make y, those of y that make x, and y cut into the tiles that x makes.
  std::array<ir::Slide, 2> forward_, backward_, results_;
};

} // namespace ingot::passes
