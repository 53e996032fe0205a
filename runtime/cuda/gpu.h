#pragma once

#include "runtime/cuda/collectives.h"
#include "runtime/cuda/gemms.h"
#include "runtime/cuda/host_space.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/stopwatch.h"
#include "runtime/cuda/streams.h"
#include "runtime/device/device.h"

#include <memory>

namespace ingot::cuda {

/// A program on a GPU. Its work goes through one stream, from which others branch within an entry.
class Gpu final : public Device {
public:
  /// `threads` and `processes` are as for a HostSpace.
  Gpu(const format::Program& program, int threads, int processes);
  ~Gpu() override;

  void connect(const World& world) override;
  uint64_t allocatedBytes() const override { return arena_.size(); }
  void upload(const format::Buffer& buffer, std::span<const std::byte> bytes) override;
  void download(const format::Buffer& buffer, std::span<std::byte> bytes) override;
  void fill(const format::Buffer& buffer, std::span<const std::byte> element) override;
  std::unique_ptr<PreparedRoutine> prepare(const Routine& routine) override;
  void record(Recorder* recorder) override { recorder_ = recorder; }

  const format::Program& program() const { return program_; }
  const Context& context() const { return context_; }
  const Arena& arena() const { return arena_; }
  CUstream stream() const { return stream_; }
  /// Null unless the next run is for a profile.
  Recorder* recorder() const { return recorder_; }

  /// Puts an entry's commands on the stream. `stopwatch` may be null.
  void enqueue(const format::Entry& entry, bool isFirstMicroBatch, Stopwatch* stopwatch) const;
  /// Waits for the stream; if that depends on other ranks, no longer than their timeout.
  void wait() const;
  /// Throws an Error if the ranks have lost each other, after which no graph may run.
  void checkHealth() const;

private:
  void enqueue(const format::Command& command, bool isFirstMicroBatch, CUstream stream) const;
  /// The bytes of a buffer on the host, once the stream is done with them; null for the GPU's.
  std::byte* settledOnHost(const format::Buffer& buffer) const;

  const format::Program& program_;
  Context context_;
  DriverHandle<CUstream> stream_;
  Streams streams_;
  Kernels kernels_;
  Arena arena_;
  Transfers transfers_;
  Gemms gemms_;
  /// Null if the program offloads nothing.
  std::unique_ptr<HostSpace> host_;
  /// Null if the program has no collectives.
  std::unique_ptr<Collectives> collectives_;
  Recorder* recorder_ = nullptr;
};

} // namespace ingot::cuda
