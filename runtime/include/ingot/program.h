#pragma once

#include <ingot/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// Text of the user's, by key.
using Metadata = std::map<std::string, std::string, std::less<>>;

struct TensorInfo {
  std::string name;
  DType dtype = f32;
  Shape shape;
};

/// Parameters that share a rate and a weight decay, with the values they were compiled with.
struct GroupInfo {
  std::string name;
  std::vector<std::string> parameters;
  double rate = 0;
  double weightDecay = 0;
};

/// An estimate, not a measurement: the time if each launch reached a GPU's published peak of
/// arithmetic or of memory bandwidth, whichever limits it.
struct Roofline {
  /// A common GPU of the program's architecture.
  std::string gpu;
  double milliseconds = 0;
};

/// What a run will cost, known before it starts.
struct Plan {
  uint64_t parameters = 0;
  /// Exactly what a Trainer allocates for tensors: `stateBytes + activationBytes`.
  uint64_t peakBytes = 0;
  /// Weights, gradients, optimizer state and all else that lasts from step to step.
  uint64_t stateBytes = 0;
  /// The rest of the peak, every thread's scratch and the libraries' workspace included.
  uint64_t activationBytes = 0;
  /// Distinct kernels.
  uint64_t kernels = 0;
  /// Launches and floating-point operations of matmul and attention in one step.
  uint64_t launches = 0;
  uint64_t flops = 0;
  /// What a step's launches read and write, each operand counted once.
  uint64_t bytesMoved = 0;
  /// Of a step; only for a GPU's program.
  std::optional<Roofline> roofline = {};
};

struct PlanOptions {
  /// 0: one for each core that this process may use.
  int threads = 0;
  int microBatches = 1;
};

/// A compiled model: kernels, commands and a memory plan, but no weights. Copies share one
/// immutable program. It holds native code, so trust a program file as you would an executable.
class Program {
public:
  /// Verifies `bytes` and takes them over.
  explicit Program(std::vector<uint8_t> bytes);
  static Program load(const std::filesystem::path& file);
  void save(const std::filesystem::path& file) const;

  std::span<const uint8_t> bytes() const;
  /// The cost of the first step or, in a forward-only program, of a prediction.
  Plan plan(const PlanOptions& options = {}) const;

  /// What `CompileOptions::metadata` held.
  Metadata metadata() const;
  /// Every input that some entry point reads, by name.
  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> parameters() const;
  /// The training steps, in the order they were declared.
  std::vector<std::string> steps() const;
  /// The groups of a step (default: the first) that hold a parameter.
  std::vector<GroupInfo> groups(std::string_view step = {}) const;

private:
  std::shared_ptr<const std::vector<uint8_t>> bytes_;
};

} // namespace ingot
