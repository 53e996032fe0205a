// Branches, exits and barriers. warp.cpp and grid.cpp act on them.

#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/lanewise.h"

namespace ingot::sim {

namespace {

void bra(Decoder& d) {
  d.accept("uni");
  const uint32_t label = d.label(0);
  d.emitControl(Flow::branch).immediate = label;
}

void ret(Decoder& d) {
  d.accept("uni");
  d.emitControl(Flow::exit);
}

void trap(Decoder& d) {
  d.emit([](Warp& warp, const Instruction&, Mask lanes) {
    warp.fault(CUDA_ERROR_LAUNCH_FAILED, firstLane(lanes), "trap");
  });
}

void syncWarp(Warp& warp, const Instruction& instruction, Mask lanes) {
  // Disjoint groups of lanes may be here together.
  while (lanes != 0) {
    const Mask group = lanes & warp[instruction.members][firstLane(lanes)];
    warp.block.shared.syncLanes(warp.index(), group);
    lanes &= ~group;
  }
}

void castVotes(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.block.votes += std::popcount(lanes & warp.where(instruction.operands[0]));
}

void readVotes(Warp& warp, const Instruction& instruction, Mask) {
  warp[instruction.operands[0]].fill(warp.block.lastVotes);
}

/// `__syncthreads_count`, `_or` and `_and`. The last counts the threads that disagree.
void reducingBarrier(Decoder& d) {
  Decoder::require(d.operandCount() == 3 && d.number(1) == 0);
  d.type();
  const bool all = d.accept("and");
  const Register vote = d.source(2);
  d.emit(castVotes, {all ? compute(d, [](bool a) { return !a; }, vote) : vote});
  d.emitControl(Flow::barrier);
  const Register result = d.result(0);
  d.emit(readVotes, {result});
  if (all || d.accept("or"))
    assign(
        d, result, [](uint32_t votes, bool none) { return (votes == 0) == none; }, result,
        d.constant(all));
  else
    d.expect("popc");
}

void bar(Decoder& d) {
  d.accept("cta");
  d.accept("aligned");
  if (d.accept("red")) {
    reducingBarrier(d);
    return;
  }
  Decoder::require(d.accept("sync") && d.operandCount() == 1);
  if (d.accept("warp")) {
    d.emitCollective(syncWarp, {}, d.source(0));
  } else {
    Decoder::require(d.number(0) == 0);
    d.emitControl(Flow::barrier);
  }
}

constexpr Opcode kOpcodes[] = {{"bra", bra},   {"ret", ret}, {"exit", ret},
                               {"trap", trap}, {"bar", bar}, {"barrier", bar}};

} // namespace

std::span<const Opcode> controlOpcodes() { return kOpcodes; }

} // namespace ingot::sim
