// Reference evaluation of the ops that place elements without computing on them.

#include "ir/interpreter/interpreter.h"

#include <numeric>

namespace ingot::ir {
namespace {

/// An array of `result`'s shape, each element from the index of `x` that `locate` rewrites its own
/// index to.
Arrays pickFrom(const Array& x, Value result, llvm::function_ref<void(Dims&)> locate) {
  Array picked(shapeOf(result));
  forEachIndex(picked.shape, [&](const Dims& index) {
    Dims source = index;
    locate(source);
    picked.at(index) = x.at(source);
  });
  return {picked};
}

} // namespace

Arrays ConstantOp::evaluate(Frame& /*frame*/) {
  Array result(shapeOf(*this));
  auto element = result.elements.begin();
  if (isFloat(*this)) {
    for (const llvm::APFloat& number : getValue().getValues<llvm::APFloat>())
      *element++ = number.convertToDouble();
  } else {
    for (const llvm::APInt& number : getValue().getValues<llvm::APInt>())
      *element++ = number.roundToDouble(number.getBitWidth() > 1);
  }
  return {result};
}

Arrays IotaOp::evaluate(Frame& /*frame*/) {
  Array result(shapeOf(*this));
  std::iota(result.elements.begin(), result.elements.end(), 0.0);
  return {result};
}

Arrays ReshapeOp::evaluate(Frame& frame) {
  Array result = frame[getX()];
  result.shape = Dims(shapeOf(*this));
  return {result};
}

Arrays BroadcastOp::evaluate(Frame& frame) {
  const Array& x = frame[getX()];
  return pickFrom(x, *this, [&](Dims& index) {
    for (auto [i, size] : llvm::zip(index, x.shape))
      i %= size;
  });
}

Arrays TransposeOp::evaluate(Frame& frame) {
  return pickFrom(frame[getX()], *this, [&](Dims& index) {
    const Dims own = index;
    for (auto [i, axis] : llvm::zip(own, getOrder()))
      index[axis] = i;
  });
}

Arrays SliceOp::evaluate(Frame& frame) {
  return pickFrom(frame[getX()], *this, [&](Dims& index) { index[getAxis()] += getStart(); });
}

Arrays ConcatOp::evaluate(Frame& frame) {
  Array result(shapeOf(*this));
  int64_t start = 0;
  for (Value value : getPieces()) {
    const Array& piece = frame[value];
    forEachIndex(piece.shape, [&](const Dims& index) {
      Dims target = index;
      target[getAxis()] += start;
      result.at(target) = piece.at(index);
    });
    start += piece.shape[getAxis()];
  }
  return {result};
}

Arrays UpdateSliceOp::evaluate(Frame& frame) {
  Array result = frame[getBase()];
  const Array& starts = frame[getStarts()];
  const Array& values = frame[getValues()];
  const size_t axis = starts.shape.size();
  forEachIndex(values.shape, [&](const Dims& index) {
    Dims target = index;
    target[axis] += static_cast<int64_t>(starts.at(ArrayRef(index).take_front(axis)));
    if (target[axis] >= 0 && target[axis] < result.shape[axis])
      result.at(target) = values.at(index);
  });
  return {result};
}

Arrays PutRowsOp::evaluate(Frame& frame) {
  Array result = frame[getBase()];
  const Array& values = frame[getValues()];
  forEachIndex(values.shape, [&](const Dims& index) {
    const auto row = static_cast<int64_t>(frame[getIndices()].elements[index[0]]);
    if (row >= 0 && row < result.shape[0])
      result.at({row, index[1]}) = values.at(index);
  });
  return {result};
}

Arrays UpdateRowsOp::evaluate(Frame& frame) {
  Array result = frame[getBase()];
  const Array& values = frame[getValues()];
  const std::vector<double>& indices = frame[getIndices()].elements;
  const auto count = static_cast<int64_t>(frame[getCount()].elements.front());
  const bool isAll = count > std::ssize(indices);
  for (int64_t turn = 0; turn < (isAll ? values.shape[0] : count); ++turn) {
    const int64_t row = isAll ? turn
                              : llvm::divideFloorSigned(static_cast<int64_t>(indices[turn]),
                                                        static_cast<int64_t>(getGroup()));
    if (row < 0 || row >= values.shape[0])
      continue;
    if (sumsRows())
      result.at({row, 0}) = 0;
    for (const int64_t column : llvm::seq(values.shape[1]))
      if (sumsRows())
        result.at({row, 0}) += values.at({row, column});
      else
        result.at({row, column}) = values.at({row, column});
  }
  return {result};
}

Arrays GatherOp::evaluate(Frame& frame) {
  const Array& table = frame[getTable()];
  const Array& indices = frame[getIndices()];
  return pickFrom(table, *this, [&](Dims& index) {
    index[0] = std::clamp<int64_t>(indices.at({index[0]}), 0, table.shape[0] - 1);
  });
}

} // namespace ingot::ir
