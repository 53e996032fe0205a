#pragma once

#include "runtime/cuda/attentions.h"
#include "runtime/cuda/collectives.h"
#include "runtime/cuda/gemms.h"
#include "runtime/cuda/graphs.h"
#include "runtime/cuda/host_space.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/mail.h"
#include "runtime/cuda/streams.h"
#include "runtime/device/device.h"

#include <memory>

namespace ingot::cuda {

/// A program on a GPU. Its work goes through one stream, from which others branch within an entry.
class Gpu final : public Device {
public:
  /// `threads` and `processes` are as for a HostSpace, and `tunes` as for Admission.
  Gpu(const format::Program& program, int threads, int processes, bool tunes);
  ~Gpu() override;

  void connect(const World& world) override;
  KernelChoices kernelChoices() const override { return admission_.names(); }
  void adopt(const KernelChoices& choices) override;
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
  Graphs& graphs() { return graphs_; }
  int stage() const { return stage_; }
  /// Only in a pipeline.
  Mail& mail() { return *mail_; }
  bool hasCollectives() const { return collectives_ != nullptr; }
  /// Null unless the next run is for a profile.
  Recorder* recorder() const { return recorder_; }

  /// Puts an entry's commands on the stream. `stopwatch` may be null.
  void enqueue(const format::Entry& entry, StageSlot slot, bool isFirstMicroBatch,
               Stopwatch* stopwatch) const;
  /// Waits after each command, so that a fault can be blamed on it.
  void runOneByOne(const format::Entry& entry, StageSlot slot, bool isFirstMicroBatch) const;
  /// Comes before a graph's launch. A full queue would block the host where it cannot notice that a
  /// rank has died, so with collectives it stays only a few graphs ahead of the GPU.
  void limitBacklog();
  /// Waits for the stream; if that depends on other ranks, no longer than their timeout.
  void wait() const { wait(stream_); }
  /// Throws an Error if the ranks have lost each other, after which no graph may run.
  void checkHealth() const;

private:
  void wait(CUstream stream) const;
  bool isInLibrary(const format::Command& command) const;
  /// What runs a command, and where in the model it comes from.
  std::string describe(const format::Command& command) const;
  void enqueue(const format::Command& command, uint32_t run, StageSlot slot, bool isFirstMicroBatch,
               CUstream stream) const;
  /// The bytes of a buffer on the host, once the stream is done with them; null for the GPU's.
  std::byte* settledOnHost(const format::Buffer& buffer) const;

  const format::Program& program_;
  Context context_;
  DriverHandle<CUstream> stream_;
  Streams streams_;
  Kernels kernels_;
  Arena arena_;
  Transfers transfers_;
  TrialRunner trials_;
  Admission admission_;
  Gemms gemms_;
  Attentions attentions_;
  /// Null if the program offloads nothing.
  std::unique_ptr<HostSpace> host_;
  /// Null if the program has no collectives.
  std::unique_ptr<Collectives> collectives_;
  int stage_ = 0;
  /// Null outside a pipeline.
  std::unique_ptr<Mail> mail_;
  Graphs graphs_{*this};
  /// Recorded before the latest launches of graphs, in turn.
  std::vector<DriverHandle<CUevent>> backlog_;
  size_t launches_ = 0;
  Recorder* recorder_ = nullptr;
};

} // namespace ingot::cuda
