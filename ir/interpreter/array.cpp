#include "ir/interpreter/array.h"

#include <cmath>

namespace ingot::ir {

int64_t Array::position(ArrayRef<int64_t> index) const {
  int64_t flat = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    flat = flat * shape[axis] + index[axis];
  return flat;
}

void forEachIndex(ArrayRef<int64_t> shape, llvm::function_ref<void(const Dims&)> visit) {
  Dims index(shape.size(), 0);
  for (int64_t left = product(shape); left > 0; --left) {
    visit(index);
    for (auto axis = std::ssize(shape) - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis)
      index[axis] = 0;
  }
}

double largestOf(Type element) {
  return llvm::APFloat::getLargest(mlir::cast<mlir::FloatType>(element).getFloatSemantics())
      .convertToDouble();
}

double roundTo(double x, Type element) {
  if (element.isInteger())
    return static_cast<int32_t>(static_cast<int64_t>(x));
  if (isFp8(element) && std::abs(x) > largestOf(element))
    return std::copysign(largestOf(element), x);
  // From this magnitude on, rounding to 24 bits gives the least normal number.
  constexpr double kLeastKept = 0x1p-126 - 0x1p-151;
  const auto single = static_cast<float>(std::abs(x) < kLeastKept ? std::copysign(0.0, x) : x);
  if (element.isF32())
    return single;
  // A value that becomes narrow was computed in f32, so it rounds to f32 first.
  llvm::APFloat number(single);
  bool inexact = false;
  number.convert(mlir::cast<mlir::FloatType>(element).getFloatSemantics(),
                 llvm::APFloat::rmNearestTiesToEven, &inexact);
  return number.convertToDouble();
}

double greater(double a, double b) { return a > b || std::isnan(a) ? a : b; }
double lesser(double a, double b) { return a < b || std::isnan(a) ? a : b; }

} // namespace ingot::ir
