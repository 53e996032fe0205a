// The machine that is simulated. `cuInit` reads it from the environment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace ingot::sim {

struct Settings {
  /// INGOT_SIM_DRIVER_VERSION, as 1000 major + 10 minor.
  int driverVersion = 13000;
  /// INGOT_SIM_DEVICES. A process can use one of them. If there is one, each process has its own,
  /// as under a launcher that hands out GPUs; several are the same for all processes.
  int devices = 1;
  /// INGOT_SIM_COMPUTE_CAPABILITY, as 10 major + minor.
  int capability = 80;
  /// INGOT_SIM_MEMORY_BYTES.
  size_t memoryBytes = size_t{4} << 30;
  /// INGOT_SIM_SEED chooses among the orders in which streams, blocks and warps may run.
  uint64_t seed = 0;
  /// INGOT_SIM_STATISTICS. When the context is released, this file gains a line for each kernel:
  /// its name and the fields of `Statistics`, separated by tabs. A library's routines, graph
  /// launches and synchronisations are counted as launches, under their functions' names.
  /// "graph-nodes" counts the nodes of all instantiated graphs, and "urgent-graph-nodes" those that
  /// run at a raised priority.
  std::string statisticsFile;

  static Settings fromEnvironment();

  /// The most that a kernel can opt in to.
  size_t sharedBytesPerBlock() const;
};

// These limits are the same on every GPU.
constexpr uint32_t kThreadsPerBlock = 1024;
constexpr size_t kDefaultSharedBytes = 48 << 10;
constexpr size_t kParameterBytes = 32764;

// These are an H100's.
constexpr int kMultiprocessors = 132;
constexpr int kGreatestPriority = -5;

} // namespace ingot::sim
