// Loads, stores and asynchronous copies.

#include "tests/simulated_gpu/ptx/addressing.h"
#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/lanewise.h"

#include <cstring>

namespace ingot::sim {

namespace {

/// Caching and ordering, which change no result here.
void acceptHints(Decoder& d) {
  for (const std::string_view hint :
       {"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak", "volatile", "L1::no_allocate",
        "L1::evict_first", "L1::evict_last", "L2::64B", "L2::128B", "L2::256B"})
    d.accept(hint);
}

// The operands of a load or store are the address and then the registers, one for each T.
template <class T> void load(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Pointers pointers = locate(warp, instruction, Access::read, lanes);
  for (size_t i = 0; i < instruction.bytes / sizeof(T); ++i) {
    Lanes& values = warp[instruction.operands[i + 1]];
    for (const int lane : LaneSet(lanes)) {
      T value;
      std::memcpy(&value, pointers[lane] + i * sizeof(T), sizeof(T));
      writeLane(&values, lane, value);
    }
  }
}

template <class T> void store(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Pointers pointers = locate(warp, instruction, Access::write, lanes);
  for (size_t i = 0; i < instruction.bytes / sizeof(T); ++i) {
    const Lanes& values = warp[instruction.operands[i + 1]];
    for (const int lane : LaneSet(lanes)) {
      const T value = readLane<T>(&values, lane);
      std::memcpy(pointers[lane] + i * sizeof(T), &value, sizeof(T));
    }
  }
}

void loadOrStore(Decoder& d, Access access) {
  const bool loads = access == Access::read;
  acceptHints(d);
  const Space space = d.space();
  const Type type = d.type();
  const std::span<const syntax::Operand> values = d.elements(loads ? 0 : 1);
  Decoder::require(values.size() == (d.accept("v4") ? 4 : d.accept("v2") ? 2 : 1));

  std::vector<Register> operands = {d.address(loads ? 1 : 0)};
  for (const syntax::Operand& value : values) {
    operands.push_back(loads ? d.result(value) : d.source(value));
    if (sizeOf(type) == 8)
      operands.push_back(operands.back() + 1);
  }
  const Type unit = sizeOf(type) >= 4 ? Type::u32 : type;
  forType<uint8_t, int8_t, uint16_t, int16_t, uint32_t>(unit, [&]<class T>(T) {
    d.emitAccess(loads ? load<T> : store<T>, operands, space, values.size() * sizeOf(type));
  });
  if (loads)
    for (const syntax::Operand& value : values)
      d.extend(value, type);
}

void ld(Decoder& d) { loadOrStore(d, Access::read); }

void st(Decoder& d) { loadOrStore(d, Access::write); }

void cvta(Decoder& d) {
  d.expect("u64");
  const uint64_t window = windowOf(d.space());
  assign(
      d, d.result(0), [](uint64_t address, uint64_t shift) { return address + shift; }, d.source(1),
      d.constant(d.accept("to") ? -window : window));
}

void startCopies(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Register from = instruction.operands[1];
  const Register sourceBytes = instruction.operands[2];
  const uint32_t bytes = instruction.bytes;
  const Mask reading = lanes & warp.where(sourceBytes);
  for (const int lane : LaneSet(reading))
    if (warp[sourceBytes][lane] > bytes)
      warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "the source is larger than the copy");

  const Pointers targets = locate(warp, instruction, Access::copy, lanes);
  const Pointers sources = locate(
      warp, {Space::global, from, bytes, Access::read, instruction.line, sourceBytes}, reading);
  for (const int lane : LaneSet(lanes))
    warp.copies.push_back({lane, warp.committedGroups[lane], targets[lane], bytes,
                           contains(reading, lane) ? sources[lane] : nullptr,
                           warp[sourceBytes][lane]});
}

void commitCopies(Warp& warp, const Instruction&, Mask lanes) {
  for (const int lane : LaneSet(lanes))
    ++warp.committedGroups[lane];
}

/// A copy happens here, as late as the ISA allows: all but the `immediate` newest groups.
void awaitCopies(Warp& warp, const Instruction& instruction, Mask lanes) {
  SharedMemory& shared = warp.block.shared;
  std::erase_if(warp.copies, [&](const PendingCopy& copy) {
    if (!contains(lanes, copy.lane) ||
        warp.committedGroups[copy.lane] - copy.group <= instruction.immediate)
      return false;
    std::fill(std::copy_n(copy.from, copy.sourceBytes, copy.to), copy.to + copy.bytes,
              std::byte{0});
    shared.finishCopy(copy.to - shared.data(), copy.bytes);
    return true;
  });
}

void cp(Decoder& d) {
  d.expect("async");
  if (d.accept("commit_group")) {
    d.emit(commitCopies);
  } else if (d.accept("wait_group")) {
    d.emit(awaitCopies).immediate = d.number(0);
  } else if (d.accept("wait_all")) {
    d.emit(commitCopies);
    d.emit(awaitCopies);
  } else {
    const uint64_t bytes = d.number(2);
    Decoder::require(d.accept("cg") ? bytes == 16 : bytes >= 4);
    acceptHints(d);
    Decoder::require(d.space() == Space::shared);
    Decoder::require(d.space() == Space::global);
    // The fourth operand is the size of the source, or else a predicate that says to ignore it.
    Register sourceBytes = d.source(d.operandCount() > 3 ? 3 : 2);
    if (d.operandCount() > 3 && d.operand(3).type == Type::pred)
      sourceBytes = compute(
          d, [](bool ignore, uint32_t size) { return ignore ? 0 : size; }, sourceBytes,
          d.source(2));
    const Register operands[] = {d.address(0), d.address(1), sourceBytes};
    d.emitAccess(startCopies, operands, Space::shared, bytes);
  }
}

constexpr Opcode kOpcodes[] = {{"ld", ld}, {"ldu", ld}, {"st", st}, {"cvta", cvta}, {"cp", cp}};

} // namespace

std::span<const Opcode> memoryOpcodes() { return kOpcodes; }

} // namespace ingot::sim
