#pragma once

#include "runtime/cuda/gemms.h"
#include "runtime/cuda/kernels.h"
#include "runtime/device.h"

#include <string>
#include <vector>

namespace ingot::cuda {

struct CommandTime {
  /// A kernel's name, or a matmul's sizes and who ran it.
  std::string name;
  float milliseconds = 0;
};

/// A program on a GPU. All its work goes through one stream.
class Gpu final : public Device {
public:
  explicit Gpu(const format::Program& program);
  ~Gpu() override;

  uint64_t allocatedBytes() const override { return arena_.size(); }
  void upload(const format::Buffer& buffer, std::span<const std::byte> bytes) override;
  void download(const format::Buffer& buffer, std::span<std::byte> bytes) override;
  void fill(const format::Buffer& buffer, std::span<const std::byte> element) override;
  std::unique_ptr<PreparedRoutine> prepare(const Routine& routine) override;

  const format::Program& program() const { return program_; }
  const Context& context() const { return context_; }
  const Arena& arena() const { return arena_; }
  CUstream stream() const { return stream_; }

  /// Puts an entry's commands on the stream.
  void enqueue(const format::Entry& entry) const;
  /// Runs an entry outside any graph, on what the arena holds, with an event after each command.
  std::vector<CommandTime> timeCommands(const format::Entry& entry) const;

private:
  void enqueue(const format::Command& command) const;
  std::string nameOf(const format::Command& command) const;

  const format::Program& program_;
  Context context_;
  DriverHandle<CUstream> stream_;
  Kernels kernels_;
  Arena arena_;
  Transfers transfers_;
  Gemms gemms_;
};

} // namespace ingot::cuda
