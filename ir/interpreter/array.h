#pragma once

#include "ir/ops.h"

#include <vector>

namespace ingot::ir {

/// A tensor in the interpreter. A double holds every element type exactly.
struct Array {
  Array() = default;
  explicit Array(ArrayRef<int64_t> shape, double fill = 0)
      : shape(shape), elements(product(shape), fill) {}

  double& at(ArrayRef<int64_t> index) { return elements[position(index)]; }
  double at(ArrayRef<int64_t> index) const { return elements[position(index)]; }

  Dims shape;
  std::vector<double> elements;

private:
  int64_t position(ArrayRef<int64_t> index) const;
};

/// Visits every index of `shape` in row-major order.
void forEachIndex(ArrayRef<int64_t> shape, llvm::function_ref<void(const Dims&)> visit);

/// The largest finite number of a float type.
double largestOf(Type element);

/// The nearest number that `element` holds; an i32 wraps, and fp8 saturates. What is subnormal in
/// f32 becomes zero.
double roundTo(double x, Type element);

/// max and min, except that a NaN on either side wins.
double greater(double a, double b);
double lesser(double a, double b);

} // namespace ingot::ir
