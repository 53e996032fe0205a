// The engines that cuDNN offers for an attention, and the plans that run them.
#pragma once

#include "runtime/cuda/cudnn/attention_graph.h"

#include <map>

namespace ingot::cuda {

/// The GPU to plan for: that of a handle, or else one that device properties describe, which needs
/// no GPU at hand.
struct CudnnDevice {
  cudnnHandle_t handle = nullptr;
  const Descriptor* properties = nullptr;
};

/// One of cuDNN's kernels with its tuning parameters. It serves any strides of a problem.
struct Engine {
  std::string name() const;

  int64_t index;
  /// By cudnnBackendKnobType_t, of which a later library has more than our header.
  std::map<int32_t, int64_t> knobs;
};

/// The deterministic engines that fit the attention's workspace, the fastest by cuDNN's estimate
/// first. They are found for dense tensors, since strides may depend on the plan. Throws a
/// CudnnRefusal.
std::vector<Engine> enginesFor(const format::Attention& attention, const CudnnDevice& device);

/// An engine, set up for the strides of one attention.
class EngineConfig {
public:
  /// Throws a CudnnRefusal.
  EngineConfig(const format::Attention& attention, const Engine& engine, const CudnnDevice& device);

  const AttentionGraph& graph() const { return graph_; }
  const Descriptor& descriptor() const { return config_; }

private:
  AttentionGraph graph_;
  Descriptor engine_{CUDNN_BACKEND_ENGINE_DESCRIPTOR};
  std::vector<Descriptor> knobs_;
  Descriptor config_{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR};
};

/// An engine's compiled code.
class ExecutionPlan {
public:
  /// Throws a CudnnRefusal, also if the plan needs more than the attention's workspace.
  ExecutionPlan(const format::Attention& attention, const Engine& engine, cudnnHandle_t handle);

  /// On the handle's stream. `addresses` are by AttentionTensor::Role. Throws a CudnnRefusal.
  void execute(std::span<void* const> addresses, void* workspace) const;

private:
  cudnnHandle_t handle_;
  EngineConfig config_;
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
};

} // namespace ingot::cuda
