// A kernel in the form that the interpreter runs.
#pragma once

#include "tests/simulated_gpu/ptx/segments.h"
#include "tests/simulated_gpu/ptx/types.h"

#include <array>
#include <string>

namespace ingot::sim {

constexpr int kWarpSize = 32;

/// A set of a warp's lanes.
using Mask = uint32_t;
constexpr Mask kAllLanes = ~Mask{0};

/// One register of every thread in a warp.
using Lanes = std::array<uint32_t, kWarpSize>;

class Warp;
struct Instruction;

/// Executes an instruction in some lanes, at least one.
using Handler = void (*)(Warp&, const Instruction&, Mask);

enum class Flow : uint8_t {
  straight,
  /// Waits for the lanes that `members` names, and then runs.
  collective,
  barrier,
  label,
  branch,
  exit
};

/// A PTX instruction is one of these, or a few: a modifier such as .sat is a step of its own.
struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::straight;
  /// True of one step of each PTX instruction.
  bool counted = false;
  bool guardNegated = false;
  /// What a memory access reaches, and its size in each lane.
  Space space = Space::generic;
  uint32_t bytes = 0;
  std::optional<Register> guard;
  /// Results first. `mma` has the most.
  std::array<Register, 14> operands = {};
  Register members = 0;
  /// A branch's target, or what else the handler needs.
  uint32_t immediate = 0;
  /// Of a warp's diverged paths, the one at the lowest rank runs first.
  uint32_t rank = 0;
  uint32_t line = 0;
};

/// The special registers, which follow the kernel's own in this order.
constexpr std::string_view kSpecialRegisters[] = {
    "%tid.x",   "%tid.y",   "%tid.z",    "%ntid.x",   "%ntid.y",   "%ntid.z", "%ctaid.x",
    "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid"};

struct Kernel {
  /// Immediates are registers too, so that no handler has to tell the two apart.
  struct Constant {
    Register reg;
    uint64_t value;
  };

  std::string name;
  /// The whole module's text, for messages.
  std::string_view source;
  std::vector<Instruction> code;
  Register registers = 0;
  Register firstSpecial = 0;
  std::vector<Constant> constants;

  Segments parameters;
  Segments local;
  /// The last segment is the dynamic shared memory, which each launch sizes.
  Segments shared;
  /// The size of the smallest access that may reach shared memory.
  uint32_t sharedGranule = 16;

  std::optional<Dim3> largestBlock;
  std::optional<Dim3> requiredBlock;
};

} // namespace ingot::sim
