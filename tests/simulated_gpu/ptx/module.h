// A PTX module, loaded and ready to run.
#pragma once

#include "tests/simulated_gpu/device_memory.h"
#include "tests/simulated_gpu/ptx/decoder.h"

namespace ingot::sim {

class Module {
public:
  /// Decodes the kernels, and places the global variables in `memory`, which must outlive it.
  Module(std::string text, DeviceMemory& memory);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  /// As in `syntax::Module`.
  int version() const { return version_; }
  int target() const { return target_; }
  bool exclusive() const { return exclusive_; }

  const std::vector<Kernel>& kernels() const { return kernels_; }

private:
  void placeGlobal(const syntax::Variable& variable);
  Kernel decodeKernel(const syntax::Entry& entry, std::span<const syntax::Variable> variables);

  std::string text_;
  DeviceMemory& memory_;
  int version_;
  int target_;
  bool exclusive_;
  Symbols globals_;
  std::vector<Kernel> kernels_;
};

} // namespace ingot::sim
