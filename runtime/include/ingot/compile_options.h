// What a program is compiled for. Plain data, which `ingot-run` too reads without the compiler.
#pragma once

#include <ingot/cluster.h>
#include <ingot/program.h>
#include <ingot/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

enum class DeviceKind : uint8_t { cpu, cuda };

/// How the gradients of the data ranks are added up.
enum class Reduction : uint8_t {
  /// In the order of the micro-batches, so that the number of ranks changes no bit.
  ordered,
  /// On each rank first, and then by the library: one exchange a step, up to ZeRO stage 1.
  native,
};

/// The order in which a pipeline's stages take their micro-batches. It changes no bit.
enum class PipelineSchedule : uint8_t {
  /// 1F1B: once the pipeline is full, a stage alternates forward and backward passes.
  oneForwardOneBackward,
  /// Each stage has several chunks of the model, which divides the idle time by their number.
  interleaved,
  /// ZB-H1: the weights' gradients wait, and fill the time in which a stage would be idle.
  zeroBubble,
};

/// How the work is shared among processes. The ranks of one tensor, context and pipeline group work
/// on the same micro-batches together, and count as one data rank.
struct Sharding {
  /// The processes that will run the program.
  int ranks = 1;
  /// What the data ranks share out: 1 the optimizer's state, 2 the gradients too, 3 the weights
  /// too.
  int zero = 0;
  int tensorParallel = 1;
  /// Leaves what lies between tensor-parallel layers on a part of the sequence.
  bool sequenceParallel = false;
  /// The data ranks over which the experts of a mixture are spread.
  int expertParallel = 1;
  Reduction reduction = Reduction::ordered;
  /// Tensors travel together up to this many bytes; 0: each alone.
  uint64_t bucketBytes = 16_MiB;
  /// The stages of a pipeline, each with a part of the model's layers.
  int pipelineParallel = 1;
  PipelineSchedule pipelineSchedule = PipelineSchedule::oneForwardOneBackward;
  /// The chunks on each stage of an interleaved pipeline; 0 for two.
  int pipelineChunks = 0;
  /// The ranks that each hold a part of the sequence.
  int contextParallel = 1;
  /// The neighbouring ranks that share a machine; 0 for 8 GPUs, or for all CPU ranks.
  int ranksPerNode = 0;

  /// The ranks that count as one data rank.
  int64_t modelRanks() const {
    return int64_t{tensorParallel} * contextParallel * pipelineParallel;
  }
  bool operator==(const Sharding&) const = default;
};

/// What the backward pass computes again, besides `recompute` regions. It changes no bit.
enum class Recompute : uint8_t {
  none,
  /// Attention, norms and elementwise work, but no matmul.
  selective,
  /// All but each block's input. A block is a numbered scope, such as "block/3"; in a model without
  /// any, what lies between two places where a single tensor flows.
  full,
};

/// What a GPU's program keeps in the host's memory.
struct Offload {
  bool optimizer = false;
  bool gradients = false;
  bool parameters = false;
  bool activations = false;
};

/// How the parameters that no step trains are held. Checkpoints and `Trainer::get` have their f32
/// values in any case, and one that an fp32 region reads is always held in f32.
enum class Frozen : uint8_t {
  /// In the precision if that is all that the graph reads of it, which changes no bit.
  asRead,
  f32,
  /// Rounded to this type, whatever the precision.
  bf16,
  f16,
  /// Linear layers other than a head in 4 bits, as in bitsandbytes, and the rest as `asRead`. For
  /// these alone the original values are gone: all who read one get what its codes stand for.
  nf4,
};

/// See <ingot/layout.h>.
struct LayoutChoice;

/// Leaves the layout to the compiler: for `Sharding::ranks` it chooses the other members of
/// `Sharding`, and the recompute, that give the quickest step which fits the memory. A member stays
/// as it is if it has not its initial value, or is `fixed`.
struct AutoLayout {
  /// Bits of `fixed`.
  enum : unsigned {
    zero = 1U << 0U,
    tensorParallel = 1U << 1U,
    sequenceParallel = 1U << 2U,
    expertParallel = 1U << 3U,
    contextParallel = 1U << 4U,
    pipelineParallel = 1U << 5U,
    pipelineSchedule = 1U << 6U,
    pipelineChunks = 1U << 7U,
    reduction = 1U << 8U,
    recompute = 1U << 9U,
  };

  /// Of a step, on all data ranks together; 0: as many as there are ranks.
  int microBatches = 0;
  unsigned fixed = 0;
  /// What the estimates assume. A plan must fit its `memory`, unless there is a `memoryBudget`.
  Cluster cluster = {};
  /// Is told the choice and the runners-up. Default: they go to `setNoteHandler`'s handler.
  std::function<void(const LayoutChoice&)> onChoice = {};
};

struct CompileOptions {
  /// f32, bf16, f16 or fp8. Master weights, weight gradients and the optimizer are always fp32.
  DType precision = f32;
  /// Keeps the sums around skip connections in fp32 under a 16-bit precision.
  bool fp32Residuals = false;
  /// Dynamic loss scaling. Default: on for f16 alone.
  std::optional<bool> lossScaling = {};
  /// The most bytes that the peak on `threads` threads may have; 0: no limit. The compiler
  /// recomputes or offloads what it must to stay within it, or else names the smallest budget that
  /// it can meet.
  uint64_t memoryBudget = 0;
  /// The threads that `memoryBudget` must cover; 0: one for each core.
  int threads = 0;
  DeviceKind device = DeviceKind::cpu;
  /// A CPU by its LLVM name, such as "x86-64-v3", or a GPU: "sm_90", or "h100". Default: this
  /// machine's.
  std::string arch = {};
  /// For debugging; turning it off changes no bit of any result.
  bool fusion = true;
  /// A folder for the IR after each pass, as NN-pass-name.mlir, the kernels' sources and
  /// layers.dot.
  std::filesystem::path dumpIr = {};
  /// Kept in the program and in its checkpoints: the model's configuration, for example.
  Metadata metadata = {};
  Sharding sharding = {};
  /// Under a `memoryBudget`, the least that is recomputed.
  Recompute recompute = Recompute::none;
  /// Looks for the program in the compile cache, and leaves it there. `dumpIr` bypasses the cache.
  bool cache = true;
  Offload offload = {};
  /// The CPU that runs an offloaded update, named as in `arch`. Default: this machine's.
  std::string hostArch = {};
  /// Regions in which nothing is rounded to 16 bits, besides the graph's own `fp32` regions: a path
  /// and all below it, in which "*" stands for any one name, or a line such as "model.cpp:42".
  std::vector<std::string> fp32 = {};
  /// For debugging: without it every value has bytes of its own. It changes no bit.
  bool bufferReuse = true;
  /// For debugging a small model: runs a step in the interpreter after each pass, and then beside
  /// each kernel, and throws an Error that names the first to change a result. Bypasses the cache.
  bool verifyPasses = false;
  Frozen frozen = Frozen::asRead;
  /// From sm_90 on, attention that cuDNN has the options for runs there if the GPU admits it, and
  /// the plan reserves its workspace. Turning it off changes the last bits.
  bool cudnn = true;
  /// Leaves out the steps, with their gradients, optimizer state and activations. What remains is
  /// `Trainer::evaluate`, with the same bits, `predict` and the named functions.
  bool forwardOnly = false;
  std::optional<AutoLayout> autoLayout = {};
  /// For a program that is only planned. It then lacks its IR and its native code, which take long
  /// to make, and cannot be run.
  bool planOnly = false;
};

} // namespace ingot
