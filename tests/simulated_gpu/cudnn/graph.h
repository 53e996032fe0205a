// An operation graph, as the stand-in for cuDNN checks and evaluates it. It computes whatever the
// ops say, and knows of attention only its limits.
#pragma once

#include "tests/simulated_gpu/cudnn/descriptors.h"

#include <array>
#include <functional>

namespace ingot::sim::cudnn {

using Axes = std::array<int64_t, 4>;

struct Tensor {
  explicit Tensor(const Descriptor& descriptor);

  bool isHalf() const { return type == CUDNN_DATA_BFLOAT16 || type == CUDNN_DATA_HALF; }
  /// From its first element to the end of its last.
  size_t bytes() const;

  int64_t id, alignment;
  cudnnDataType_t type;
  bool isVirtual, isByValue;
  Axes sizes = {}, strides = {};
};

struct Operation {
  cudnnBackendDescriptorType_t kind;
  std::vector<Tensor> operands;
  Tensor result;
  /// A pointwise mode or a reduction's operator.
  int64_t mode = 0;
  int64_t axis = -1;
};

struct Graph {
  /// Refuses ops that do not fit together.
  explicit Graph(const Descriptor& descriptor);

  /// Refuses what cuDNN's fused attention cannot run on a GPU of this major compute capability.
  void checkAttention(int major) const;
  bool isBackward() const;
  /// The operands of the first matmul: the queries, and the transposed keys.
  const std::vector<Tensor>& scoreOperands() const;
  /// What cuDNN 9.19's Hopper engines report.
  int64_t workspaceBytes() const;
  /// Those that a run must be given, by id.
  std::map<int64_t, Tensor> arguments() const;

  /// `memory` has each argument, by id. `spoil` may change a result before it is stored.
  void evaluate(const std::map<int64_t, void*>& memory,
                const std::function<void(const Tensor&, std::vector<float>&)>& spoil) const;

  std::vector<Operation> operations;
};

} // namespace ingot::sim::cudnn
