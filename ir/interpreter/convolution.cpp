// Reference evaluation of the ops that slide a window. Sums run in double and round once.

#include "ir/convolution.h"

#include "ir/interpreter/interpreter.h"

namespace ingot::ir {
namespace {

/// Visits the three elements that meet in each term of a convolution.
template <class X, class Weight, class Y, class Visit>
void forEachTerm(const Geometry& geometry, X& x, Weight& weight, Y& y, Visit visit) {
  const size_t axes = geometry.strides.size();
  const int64_t inputs = weight.shape[axes];
  const int64_t outputs = y.shape.back() / geometry.groups;
  forEachIndex(y.shape, [&](const Dims& window) {
    forEachIndex(ArrayRef(weight.shape).take_front(axes), [&](const Dims& tap) {
      Dims inX = window;
      for (size_t axis = 0; axis < axes; ++axis) {
        int64_t& position = inX[axis + 1];
        position = position * geometry.strides[axis] + tap[axis] * geometry.dilations[axis] -
                   geometry.padding[axis];
        if (position < 0 || position >= x.shape[axis + 1])
          return;
      }
      Dims inWeight = tap;
      inWeight.append({0, window.back()});
      for (int64_t channel = 0; channel < inputs; ++channel) {
        inX.back() = window.back() / outputs * inputs + channel;
        inWeight[axes] = channel;
        visit(x.at(inX), weight.at(inWeight), y.at(window));
      }
    });
  });
}

template <class Op> Array startFromBias(Op op, const Frame& frame) {
  Array result(shapeOf(op));
  if (op.getBias())
    forEachIndex(result.shape,
                 [&](const Dims& i) { result.at(i) = frame[op.getBias()].at({i.back()}); });
  return result;
}

} // namespace

Arrays ConvolutionOp::evaluate(Frame& frame) {
  Array result = startFromBias(*this, frame);
  forEachTerm(Geometry::of(*this), frame[getX()], frame[getWeight()], result,
              [](double x, double weight, double& y) { y += x * weight; });
  return {result};
}

Arrays TransposedConvolutionOp::evaluate(Frame& frame) {
  Array result = startFromBias(*this, frame);
  forEachTerm(Geometry::of(*this), result, frame[getWeight()], frame[getY()],
              [](double& x, double weight, double y) { x += y * weight; });
  return {result};
}

Arrays FilterGradientOp::evaluate(Frame& frame) {
  Array result(shapeOf(*this));
  forEachTerm(Geometry::of(*this), frame[getX()], result, frame[getY()],
              [](double x, double& weight, double y) { weight += x * y; });
  return {result};
}

Arrays WindowsOp::evaluate(Frame& frame) {
  Array result(shapeOf(*this));
  forEachIndex(result.shape, [&](const Dims& index) {
    Dims source = index;
    source[getAxis()] = index[getAxis()] * getStride() + index[getAxis() + 1] * getDilation();
    source.erase(source.begin() + getAxis() + 1);
    result.at(index) = frame[getX()].at(source);
  });
  return {result};
}

} // namespace ingot::ir
