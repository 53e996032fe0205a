#pragma once

#include "runtime/cuda/cudnn/descriptor.h"
#include "runtime/program/attention.h"

#include <deque>

namespace ingot::cuda {

/// An attention as cuDNN's graph of matmuls, pointwise ops and reductions, in which its fused
/// engines recognise their pattern.
class AttentionGraph {
public:
  /// `tensors` are those of `attention`, whose strides the caller may have changed. Without a
  /// handle the graph can only be planned for. Throws a CudnnRefusal.
  AttentionGraph(const format::Attention& attention, std::span<const AttentionTensor> tensors,
                 cudnnHandle_t handle);

  const Descriptor& descriptor() const { return descriptors_.back(); }

  /// The arguments of one run. `addresses` are by AttentionTensor::Role.
  Descriptor bind(std::span<void* const> addresses, void* workspace) const;

private:
  class Builder;

  /// The graph's own comes last.
  std::deque<Descriptor> descriptors_;
  /// The tensors in the GPU's memory, and the scalars, each with its id in the graph.
  std::vector<std::pair<int64_t, AttentionTensor::Role>> tensors_;
  std::vector<std::pair<int64_t, float>> scalars_;
};

} // namespace ingot::cuda
