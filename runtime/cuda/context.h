#pragma once

#include "runtime/cuda/driver.h"

#include <cstdint>
#include <string>

namespace ingot::cuda {

/// The first GPU that CUDA_VISIBLE_DEVICES leaves. The ranks of a machine take them in turn.
struct GpuInfo {
  /// Throws an InputError if there is none that Ingot can use.
  static GpuInfo find();

  /// The best architecture to compile for: "sm_80", or "sm_90a" with the instructions that only
  /// that GPU has.
  std::string architecture() const;

  CUdevice device = 0;
  std::string name;
  /// 90 for sm_90.
  int capability = 0;
  /// The most shared memory that a block can have.
  uint32_t sharedBytes = 0;
  int multiprocessors = 0;
};

/// A share in the GPU's primary context, which cuBLASLt uses too.
class Context {
public:
  Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// A context is current on a thread, and a trainer may move from one thread to another.
  void makeCurrent() const { driver().ctxSetCurrent(context_); }
  /// For destructors: makes it current, and waits for the work that may use what is about to go.
  void drain(CUstream stream) const noexcept;

  const GpuInfo& gpu() const { return gpu_; }
  uint64_t freeBytes() const;

private:
  GpuInfo gpu_;
  CUcontext context_ = nullptr;
};

/// An urgent stream's blocks start before those that other streams have waiting.
DriverHandle<CUstream> createStream(bool isUrgent = false);
DriverHandle<CUevent> createEvent(CUevent_flags flags);

} // namespace ingot::cuda
