// As on hardware since Volta, the lanes of a warp are independent: a branch splits them into paths,
// and a barrier or collective waits for those it needs. Paths that reach the same instruction
// merge, and reconvergence.h orders them so that they do so early.

#include "tests/simulated_gpu/ptx/warp.h"

#include <algorithm>

namespace ingot::sim {

namespace {

Lanes broadcast(uint32_t value) {
  Lanes lanes;
  lanes.fill(value);
  return lanes;
}

std::string_view lineOf(std::string_view text, uint32_t line) {
  while (--line > 0)
    text.remove_prefix(text.find('\n') + 1);
  text.remove_prefix(text.find_first_not_of(" \t"));
  return text.substr(0, text.find('\n'));
}

} // namespace

Warp::Warp(Block& owner, uint32_t index)
    : block(owner), index_(index), registers_(block.kernel.registers, broadcast(~0U)),
      local_(kWarpSize * block.kernel.local.totalBytes()),
      launched_(kAllLanes >> (kWarpSize - std::min<uint64_t>(block.launch.block.count() - thread(0),
                                                             kWarpSize))) {
  for (const auto [reg, value] : block.kernel.constants) {
    registers_[reg].fill(value);
    registers_[reg + 1].fill(value >> 32);
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const Dim3 size = block.launch.block;
    Register reg = block.kernel.firstSpecial;
    for (const Dim3 value : {size.at(thread(lane)), size, block.position, block.launch.grid})
      for (const uint32_t component : {value.x, value.y, value.z})
        registers_[reg++][lane] = component;
    registers_[reg][lane] = lane;
  }
}

void Warp::start() {
  constexpr Register kBlockIndex = 6;
  static_assert(kSpecialRegisters[kBlockIndex] == "%ctaid.x");
  Register reg = block.kernel.firstSpecial + kBlockIndex;
  for (const uint32_t component : {block.position.x, block.position.y, block.position.z})
    registers_[reg++].fill(component);

  std::ranges::fill(local_, kPoison);
  copies.clear();
  products.clear();
  alive_ = launched_;
  paths_.assign(1, {0, launched_});
}

void Warp::run() {
  const std::vector<Instruction>& code = block.kernel.code;
  while (!paths_.empty()) {
    const auto next = std::ranges::min_element(paths_, {}, [&](const Path& path) {
      return std::pair(path.waiting, code[path.position].rank);
    });
    const Path path = *next;
    paths_.erase(next);
    if (path.waiting) {
      current_ = &code[path.position];
      fault(CUDA_ERROR_LAUNCH_FAILED, firstLane(path.lanes),
            fmt::format("divergent {}: thread {} never arrives",
                        current_->flow == Flow::barrier ? "barrier" : "warp collective",
                        thread(firstLane(awaited(*current_, path.lanes) & ~path.lanes))));
    }
    if (follow(path))
      return;
  }
}

/// Runs a path until it has to give way to others. True if the whole warp is at a barrier.
bool Warp::follow(Path path) {
  const Instruction* const code = block.kernel.code.data();
  for (uint32_t position = path.position;; ++position) {
    const Instruction& instruction = *(current_ = code + position);
    Mask lanes = path.lanes;
    if (instruction.guard)
      lanes &= instruction.guardNegated ? ~where(*instruction.guard) : where(*instruction.guard);

    const bool waits = instruction.flow == Flow::collective || instruction.flow == Flow::barrier;
    if (waits && (awaited(instruction, lanes) & ~path.lanes) != 0) {
      park({position, path.lanes, true});
      return false;
    }
    block.statistics.instructions += instruction.counted;

    switch (instruction.flow) {
    case Flow::straight:
    case Flow::collective:
      if (lanes != 0)
        instruction.run(*this, instruction, lanes);
      continue;
    case Flow::barrier:
    case Flow::label:
      park({position + 1, path.lanes});
      return instruction.flow == Flow::barrier;
    case Flow::branch:
      park({instruction.immediate, lanes});
      break;
    case Flow::exit:
      retire(lanes);
      break;
    }
    park({position + 1, path.lanes & ~lanes});
    return false;
  }
}

void Warp::park(Path path) {
  if (path.lanes == 0)
    return;
  const auto same = std::ranges::find(paths_, path.position, &Path::position);
  if (same == paths_.end())
    paths_.push_back(path);
  else
    *same = {path.position, same->lanes | path.lanes};
}

/// A collective excuses threads that have exited. A barrier, which CUDA C++ requires the whole
/// block to reach, does not.
Mask Warp::awaited(const Instruction& instruction, Mask lanes) const {
  if (instruction.flow == Flow::barrier)
    return launched_;
  Mask members = 0;
  for (const int lane : LaneSet(lanes)) {
    if (!contains(registers_[instruction.members][lane], lane))
      fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "the thread is not in its own member mask");
    members |= registers_[instruction.members][lane];
  }
  return members & alive_;
}

void Warp::retire(Mask lanes) {
  alive_ &= ~lanes;
  for (Path& path : paths_)
    path.waiting = false;
}

Mask Warp::where(Register predicate) const {
  Mask lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane)
    lanes |= Mask{registers_[predicate][lane] != 0} << lane;
  return lanes;
}

void Warp::write(Register reg, const Lanes& values, Mask lanes) {
  Lanes& target = registers_[reg];
  if (lanes == kAllLanes) {
    target = values;
    return;
  }
  for (int lane = 0; lane < kWarpSize; ++lane)
    target[lane] = contains(lanes, lane) ? values[lane] : target[lane];
}

void Warp::fault(CUresult error, int lane, std::string_view message) const {
  const Dim3 at = block.position;
  fail(error, "kernel {}, PTX line {}, block ({}, {}, {}), thread {}: {}\n    {}",
       block.kernel.name, current_->line, at.x, at.y, at.z, thread(lane), message,
       lineOf(block.kernel.source, current_->line));
}

} // namespace ingot::sim
