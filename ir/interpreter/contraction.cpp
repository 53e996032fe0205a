// Reference evaluation of the ops that sum. Sums run in double and round once, at the end.

#include "ir/grouped.h"
#include "ir/interpreter/interpreter.h"

#include <cmath>

namespace ingot::ir {
namespace {

bool isTarget(double label, int32_t ignored, int64_t classes) {
  return label != ignored && label >= 0 && label < static_cast<double>(classes);
}

/// log softmax along the rows of [M, V].
Array logSoftmax(Array logits) {
  const int64_t classes = logits.shape[1];
  for (int64_t m = 0; m < logits.shape[0]; ++m) {
    double greatest = -HUGE_VAL;
    for (int64_t v = 0; v < classes; ++v)
      greatest = greater(greatest, logits.at({m, v}));
    double total = 0;
    for (int64_t v = 0; v < classes; ++v)
      total += std::exp(logits.at({m, v}) - greatest);
    for (int64_t v = 0; v < classes; ++v)
      logits.at({m, v}) = (logits.at({m, v}) - greatest) - std::log(total);
  }
  return logits;
}

Array lossOf(const Array& logProbabilities, const Array& labels, int32_t ignored) {
  Array loss(labels.shape);
  for (int64_t m = 0; m < labels.shape[0]; ++m)
    if (isTarget(labels.at({m}), ignored, logProbabilities.shape[1]))
      loss.at({m}) = -logProbabilities.at({m, static_cast<int64_t>(labels.at({m}))});
  return loss;
}

/// The logits of a fused loss, rounded to `element`.
template <class Op> Array logitsOf(Op op, const Frame& frame, Type element) {
  const Array& x = frame[op.getX()];
  const Array& weight = frame[op.getWeight()];
  Array logits(Dims{x.shape[0], weight.shape[0]});
  forEachIndex(logits.shape, [&](const Dims& i) {
    double sum = op.getBias() ? frame[op.getBias()].at({i[1]}) : 0;
    for (int64_t k = 0; k < x.shape[1]; ++k)
      sum += x.at({i[0], k}) * weight.at({i[1], k});
    logits.at(i) = frame.round(sum, element);
  });
  return logits;
}

/// Visits the rows that have a group, in order.
void forGroupedRows(Operation* op, const Frame& frame,
                    llvm::function_ref<void(int64_t row, int64_t group)> visit) {
  const Grouped product = *Grouped::of(op);
  const std::vector<double>& groups = frame[product.groups].elements;
  for (int64_t row = 0; row < product.rows; ++row) {
    const auto hasEnded = [&](double end) { return end <= static_cast<double>(row); };
    const int64_t group =
        product.isSorted ? llvm::count_if(groups, hasEnded) : static_cast<int64_t>(groups[row]);
    if (group >= 0 && group < product.count)
      visit(row, group);
  }
}

} // namespace

Arrays ReduceOp::evaluate(Frame& frame) {
  const Array& x = frame[getX()];
  const Reducer reducer = getReducer();
  const double extreme = reducer == Reducer::max ? -HUGE_VAL : HUGE_VAL;
  Array result(shapeOf(*this), reducer == Reducer::sum ? 0 : extreme);
  forEachIndex(x.shape, [&](const Dims& index) {
    Dims target = index;
    for (int64_t axis : getAxes())
      target[axis] = 0;
    double& combined = result.at(target);
    if (reducer == Reducer::sum)
      combined += x.at(index);
    else
      combined = (reducer == Reducer::max ? greater : lesser)(combined, x.at(index));
  });
  return {result};
}

Arrays BlockSumsOp::evaluate(Frame& frame) {
  Array result(shapeOf(*this));
  for (auto [i, x] : llvm::enumerate(frame[getX()].elements))
    result.elements[i / getBlock()] += x;
  return {result};
}

Arrays MatmulOp::evaluate(Frame& frame) {
  const Array& lhs = frame[getLhs()];
  const Array& rhs = frame[getRhs()];
  double scale = 1;
  for (const Value each : getScales())
    scale *= frame[each].elements.front();
  Array result(shapeOf(*this));
  forEachIndex(result.shape, [&](const Dims& index) {
    Dims left = index;
    Dims right = index;
    double sum = 0;
    for (int64_t k = 0; k < lhs.shape.back(); ++k) {
      left.end()[-1] = right.end()[-2] = k;
      sum += lhs.at(left) * rhs.at(right);
    }
    result.at(index) = sum * scale + (getBias() ? frame[getBias()].at({index.back()}) : 0);
  });
  return {result};
}

Arrays GroupedMatmulOp::evaluate(Frame& frame) {
  const Array& lhs = frame[getLhs()];
  const Array& rhs = frame[getRhs()];
  Array result(shapeOf(*this));
  forGroupedRows(*this, frame, [&](int64_t row, int64_t group) {
    for (int64_t k = 0; k < rhs.shape[1]; ++k)
      for (int64_t n = 0; n < rhs.shape[2]; ++n)
        result.at({row, n}) += lhs.at({row, k}) * rhs.at({group, k, n});
  });
  return {result};
}

Arrays GroupedOuterOp::evaluate(Frame& frame) {
  const Array& lhs = frame[getLhs()];
  const Array& rhs = frame[getRhs()];
  Array result(shapeOf(*this));
  forGroupedRows(*this, frame, [&](int64_t row, int64_t group) {
    for (int64_t k = 0; k < lhs.shape[0]; ++k)
      for (int64_t n = 0; n < rhs.shape[1]; ++n)
        result.at({group, k, n}) += lhs.at({k, row}) * rhs.at({row, n});
  });
  return {result};
}

Arrays ScatterAddOp::evaluate(Frame& frame) {
  Array result = frame[getBase()];
  const Array& updates = frame[getUpdates()];
  forEachIndex(updates.shape, [&](const Dims& i) {
    const auto row = static_cast<int64_t>(frame[getIndices()].at({i[0]}));
    if (row >= 0 && row < result.shape[0])
      result.at({row, i[1]}) += updates.at(i);
  });
  return {result};
}

Arrays CrossEntropyOp::evaluate(Frame& frame) {
  return {lossOf(logSoftmax(frame[getLogits()]), frame[getLabels()], getIgnored())};
}

Arrays LinearCrossEntropyOp::evaluate(Frame& frame) {
  const Array logits = logitsOf(*this, frame, elementOf(getLoss()));
  return {lossOf(logSoftmax(logits), frame[getLabels()], getIgnored())};
}

Arrays LinearCrossEntropyGradOp::evaluate(Frame& frame) {
  const Array& x = frame[getX()];
  const Array& weight = frame[getWeight()];
  const Array& labels = frame[getLabels()];
  const Array logProbabilities = logSoftmax(logitsOf(*this, frame, elementOf(getX())));
  Array dX(x.shape);
  Array dWeight(weight.shape);
  Array dBias(Dims{weight.shape[0]});
  forEachIndex(logProbabilities.shape, [&](const Dims& i) {
    const int64_t m = i[0];
    const int64_t v = i[1];
    if (!isTarget(labels.at({m}), getIgnored(), weight.shape[0]) || frame[getDLoss()].at({m}) == 0)
      return;
    const double target = labels.at({m}) == static_cast<double>(v) ? 1 : 0;
    const double dLogit = frame.round(
        (std::exp(logProbabilities.at(i)) - target) * frame[getDLoss()].at({m}), elementOf(getX()));
    dBias.at({v}) += dLogit;
    for (int64_t k = 0; k < x.shape[1]; ++k) {
      dX.at({m, k}) += dLogit * weight.at({v, k});
      dWeight.at({v, k}) += dLogit * x.at({m, k});
    }
  });
  return {dX, dWeight, dBias, lossOf(logProbabilities, labels, getIgnored())};
}

} // namespace ingot::ir
