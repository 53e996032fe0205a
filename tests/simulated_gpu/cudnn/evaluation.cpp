// The arithmetic: every tensor whole and in f32, rounded to its type.

#include "tests/simulated_gpu/cudnn/graph.h"
#include "tests/simulated_gpu/ptx/instructions/half.h"

#include <algorithm>
#include <cmath>

namespace ingot::sim::cudnn {

namespace {

/// In row-major order.
using Values = std::vector<float>;

template <class Visit> void forEachIndex(const Axes& sizes, const Visit& visit) {
  Axes at = {};
  for (at[0] = 0; at[0] < sizes[0]; ++at[0])
    for (at[1] = 0; at[1] < sizes[1]; ++at[1])
      for (at[2] = 0; at[2] < sizes[2]; ++at[2])
        for (at[3] = 0; at[3] < sizes[3]; ++at[3])
          visit(at);
}

/// Where a tensor has the element for the index `at` of a `space` whose sizes are multiples of its
/// own: a broadcast, or a group of heads.
int64_t positionOf(const Tensor& tensor, const Axes& at, const Axes& space) {
  int64_t position = 0;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    const int64_t size = tensor.sizes[axis];
    position = (position * size) + (size == space[axis] ? at[axis] : at[axis] * size / space[axis]);
  }
  return position;
}

int64_t offsetOf(const Tensor& tensor, const Axes& at) {
  const Axes& stride = tensor.strides;
  return (at[0] * stride[0]) + (at[1] * stride[1]) + (at[2] * stride[2]) + (at[3] * stride[3]);
}

uint16_t narrow(cudnnDataType_t type, float value) {
  return type == CUDNN_DATA_HALF ? F16::narrow(value) : Bf16::narrow(value);
}

float widen(cudnnDataType_t type, uint16_t bits) {
  return type == CUDNN_DATA_HALF ? F16::widen(bits) : Bf16::widen(bits);
}

Values rounded(Values values, cudnnDataType_t type) {
  for (float& value : values)
    value = widen(type, narrow(type, value));
  return values;
}

Values load(const Tensor& tensor, const void* memory) {
  Values values;
  forEachIndex(tensor.sizes, [&](const Axes& at) {
    const int64_t offset = offsetOf(tensor, at);
    values.push_back(tensor.isHalf()
                         ? widen(tensor.type, static_cast<const uint16_t*>(memory)[offset])
                         : static_cast<const float*>(memory)[offset]);
  });
  return values;
}

void store(const Tensor& tensor, const Values& values, void* memory) {
  auto next = values.begin();
  forEachIndex(tensor.sizes, [&](const Axes& at) {
    if (tensor.isHalf())
      static_cast<uint16_t*>(memory)[offsetOf(tensor, at)] = narrow(tensor.type, *next++);
    else
      static_cast<float*>(memory)[offsetOf(tensor, at)] = *next++;
  });
}

float pointwise(const Operation& op, const std::array<float, 3>& x, const Axes& at) {
  switch (op.mode) {
  case CUDNN_POINTWISE_ADD:
    return x[0] + x[1];
  case CUDNN_POINTWISE_SUB:
    return x[0] - x[1];
  case CUDNN_POINTWISE_MUL:
    return x[0] * x[1];
  case CUDNN_POINTWISE_DIV:
    return x[0] / x[1];
  case CUDNN_POINTWISE_EXP:
    return std::exp(x[0]);
  case CUDNN_POINTWISE_LOG:
    return std::log(x[0]);
  case CUDNN_POINTWISE_CMP_GE:
    return x[0] >= x[1] ? 1 : 0;
  case CUDNN_POINTWISE_BINARY_SELECT:
    return x[2] != 0 ? x[0] : x[1];
  case CUDNN_POINTWISE_GEN_INDEX:
    return static_cast<float>(at.at(op.axis));
  default:
    return NAN;
  }
}

/// Tensor cores take their operands in the type `half`.
Values matmul(const Operation& op, const std::vector<const Values*>& x, cudnnDataType_t half) {
  const Values a = rounded(*x[0], half);
  const Values b = rounded(*x[1], half);
  const auto [batch, heads, rows, depth] = op.operands[0].sizes;
  const int64_t columns = op.result.sizes[3];
  Values result(batch * heads * rows * columns);
  for (int64_t row = 0; row < batch * heads * rows; ++row) {
    const int64_t group = row / rows / (heads / op.operands[1].sizes[1]);
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = 0; column < columns; ++column)
        result[(row * columns) + column] +=
            a[(row * depth) + k] * b[(((group * depth) + k) * columns) + column];
    }
  }
  return result;
}

Values compute(const Operation& op, const std::vector<const Values*>& x, cudnnDataType_t half) {
  if (op.kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
    return matmul(op, x, half);
  const Axes& sizes = op.result.sizes;
  const Tensor& first = op.operands.front();
  Values result;
  if (op.kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    const bool isMax = op.mode == CUDNN_REDUCE_TENSOR_MAX;
    result.assign(sizes[0] * sizes[1] * sizes[2] * sizes[3], isMax ? -INFINITY : 0);
    auto next = x[0]->begin();
    forEachIndex(first.sizes, [&](const Axes& at) {
      float& total = result[positionOf(op.result, at, first.sizes)];
      total = isMax ? std::max(total, *next++) : total + *next++;
    });
  } else if (op.kind == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {
    forEachIndex(sizes, [&](const Axes& at) {
      result.push_back((*x[0])[positionOf(first, {at[0], at[1], at[3], at[2]}, first.sizes)]);
    });
  } else {
    forEachIndex(sizes, [&](const Axes& at) {
      std::array<float, 3> elements = {NAN, NAN, NAN};
      for (size_t i = 0; i < x.size(); ++i)
        elements[i] = (*x[i])[positionOf(op.operands[i], at, sizes)];
      result.push_back(pointwise(op, elements, at));
    });
  }
  return result;
}

} // namespace

void Graph::evaluate(const std::map<int64_t, void*>& memory,
                     const std::function<void(const Tensor&, Values&)>& spoil) const {
  std::map<int64_t, Values> known;
  for (const Operation& op : operations) {
    std::vector<const Values*> operands;
    for (const Tensor& operand : op.operands) {
      if (!known.contains(operand.id))
        known[operand.id] = load(operand, memory.at(operand.id));
      operands.push_back(&known[operand.id]);
    }
    Values result = compute(op, operands, scoreOperands().front().type);
    if (op.result.isHalf())
      result = rounded(std::move(result), op.result.type);
    known[op.result.id] = result;
    if (!op.result.isVirtual) {
      spoil(op.result, result);
      store(op.result, result, memory.at(op.result.id));
    }
  }
}

} // namespace ingot::sim::cudnn
