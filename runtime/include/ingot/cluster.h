// The hardware that an estimate of a step's time assumes.
#pragma once

#include <cstdint>
#include <string>

namespace ingot {

/// What joins a rank to others.
struct NetworkLink {
  /// GB/s that each rank can send, and receive at the same time.
  double bandwidth = 0;
  /// Microseconds that a message takes besides.
  double latency = 0;
};

/// Equal ranks in equal nodes. The rates are those that kernels and libraries attain, not peaks.
/// A member that is 0 or empty stands for the usual value for the device; see docs/estimates.md.
struct Cluster {
  /// As `CompileOptions::arch` names it: "h100". Empty for CPUs.
  std::string gpu = {};
  /// The bytes that a rank's plan may use.
  uint64_t memory = 0;

  /// TFLOP/s of a rank: in products of 16 bits, in those of f32, and in attention. A GPU's products
  /// of fp8 are twice as fast as those of 16 bits.
  double halfRate = 0;
  double floatRate = 0;
  double attentionRate = 0;
  /// GB/s: of a rank's memory, and each way between a GPU and its host.
  double memoryBandwidth = 0;
  double hostBandwidth = 0;
  /// Microseconds that each launch takes besides.
  double launchLatency = 0;

  /// So many neighbouring ranks share a node.
  int ranksPerNode = 0;
  NetworkLink withinNode = {};
  NetworkLink betweenNodes = {};
};

} // namespace ingot
