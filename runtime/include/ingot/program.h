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

/// The user's text about a model, by key.
using Metadata = std::map<std::string, std::string, std::less<>>;

struct TensorInfo {
  std::string name;
  DType dtype = f32;
  Shape shape;
};

/// Parameters that share a learning rate and a weight decay, with the values they were compiled
/// with.
struct GroupInfo {
  std::string name;
  std::vector<std::string> parameters;
  double rate = 0;
  double weightDecay = 0;
};

/// Where a parameter lives. One that is neither sharded nor split is whole on every rank.
struct ParameterLayout {
  std::string name;
  /// ZeRO has cut it into pieces, which the ranks gather to use it.
  bool sharded = false;
  /// Ranks compute with different parts of it: their experts, or their slices of a matrix.
  /// Otherwise they all use one logical copy.
  bool split = false;
  /// Offloaded: it is in the host's memory, although the program is for a GPU.
  bool onHost = false;
  /// What one rank holds, padding included.
  int64_t elementsPerRank = 0;
  /// f32, or 16 bits for a frozen weight.
  DType held = f32;
  /// A 16-bit copy is kept beside it, which the update writes.
  bool copied = false;
  /// A frozen weight in NF4. `elementsPerRank` and `held` are then about the i32 words of its
  /// blocks.
  bool inNf4 = false;
};

/// An estimate, not a measurement: the time if each launch reached a GPU's published peak of
/// arithmetic or of memory bandwidth, whichever limits it.
struct Roofline {
  /// A common GPU of the program's architecture.
  std::string gpu;
  double milliseconds = 0;
  /// The time that communication adds, unless it overlaps: `Plan::bytesSent` over a network of 400
  /// Gbit/s for each GPU.
  double networkMilliseconds = 0;
};

/// What the peak is made of, in bytes. The parts add up to it.
struct PeakParts {
  /// The weights, with any 16-bit copies that are kept of them.
  uint64_t weights = 0;
  uint64_t gradients = 0;
  uint64_t optimizer = 0;
  /// The user's state, constants, hyperparameters and padding.
  uint64_t otherState = 0;
  /// At the fullest moment: what the forward pass has kept for the backward pass, and all else.
  uint64_t saved = 0;
  uint64_t temporaries = 0;
  /// Fragmentation: the free bytes between those values.
  uint64_t gaps = 0;
  /// The scratch of all threads, and the workspace of the device's libraries.
  uint64_t scratch = 0;
  uint64_t workspace = 0;
};

/// What a run will cost each rank, known before it starts. Only `parameters` counts all ranks'.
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
  /// The roofline of a step; only for a GPU's program.
  std::optional<Roofline> roofline = {};
  /// A step's collectives, and what they make a rank send.
  uint64_t collectives = 0;
  uint64_t bytesSent = 0;
  /// Pinned host memory for what is offloaded.
  uint64_t hostBytes = 0;
  PeakParts parts = {};
  /// What the compiler chose, in sentences.
  std::vector<std::string> decisions = {};
  /// Of a pipeline: the stage that needs the most memory, which the other members describe, and the
  /// messages that it sends to other stages in a step. `bytesSent` includes them.
  int stage = 0;
  uint64_t messages = 0;
};

struct PlanOptions {
  /// 0: one for each core that this process may use.
  int threads = 0;
  /// The micro-batches of a step on all data ranks together: a multiple of their number, or 1 for
  /// one on each.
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
  /// The cost of the first step or, in a forward-only program, of a prediction, or else of the
  /// first evaluation or function.
  Plan plan(const PlanOptions& options = {}) const;

  /// What `CompileOptions::metadata` held.
  Metadata metadata() const;
  /// Every input that a step in its first shape or the prediction reads, by name.
  std::vector<TensorInfo> inputs() const;
  /// The named functions, in the order they were declared, and what one of them takes and gives.
  std::vector<std::string> functions() const;
  std::vector<TensorInfo> inputsOf(std::string_view function) const;
  std::vector<TensorInfo> outputsOf(std::string_view function) const;
  /// In f32 and with their whole shapes, however they are held and the ranks share them.
  std::vector<TensorInfo> parameters() const;
  /// In the order of `parameters`.
  std::vector<ParameterLayout> layouts() const;
  /// The processes that run it together, and how many of them take different micro-batches.
  int ranks() const;
  int dataRanks() const;
  /// The training steps, in the order they were declared.
  std::vector<std::string> steps() const;
  /// The groups of a step (default: the first) that hold a parameter.
  std::vector<GroupInfo> groups(std::string_view step = {}) const;

private:
  std::shared_ptr<const std::vector<uint8_t>> bytes_;
};

} // namespace ingot
