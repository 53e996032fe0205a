// Shuffles, votes and reductions among the lanes of a warp.

#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/warp.h"

#include <algorithm>

namespace ingot::sim {

namespace {

struct Variant {
  std::string_view name;
  Handler handler;
};

enum class Shuffle { up, down, butterfly, index };

/// The lane to read from, if it is within the segment.
template <Shuffle kMode> std::optional<int> partnerOf(int lane, int operand, uint32_t control) {
  const int segment = static_cast<int>(control >> 8) & 31;
  const int bound = (lane & segment) | (static_cast<int>(control) & 31 & ~segment);
  if (kMode == Shuffle::up)
    return lane - operand >= bound ? std::optional(lane - operand) : std::nullopt;
  const int partner = kMode == Shuffle::down        ? lane + operand
                      : kMode == Shuffle::butterfly ? lane ^ operand
                                                    : (lane & segment) | (operand & ~segment);
  return partner <= bound ? std::optional(partner) : std::nullopt;
}

template <Shuffle kMode> void shuffle(Warp& warp, const Instruction& instruction, Mask lanes) {
  const auto& operands = instruction.operands;
  Lanes values = {};
  Lanes valid = {};
  for (const int lane : LaneSet(lanes)) {
    const std::optional<int> partner =
        partnerOf<kMode>(lane, warp[operands[3]][lane] % kWarpSize, warp[operands[4]][lane]);
    const int from = partner.value_or(lane);
    // What comes from a lane that takes no part is undefined, so it is poison.
    const bool present = contains(lanes & warp[instruction.members][lane], from);
    values[lane] = present ? warp[operands[2]][from] : ~0U;
    valid[lane] = partner.has_value();
  }
  warp.write(operands[0], values, lanes);
  warp.write(operands[1], valid, lanes);
}

constexpr Variant kShuffles[] = {{"up", shuffle<Shuffle::up>},
                                 {"down", shuffle<Shuffle::down>},
                                 {"bfly", shuffle<Shuffle::butterfly>},
                                 {"idx", shuffle<Shuffle::index>}};

void shfl(Decoder& d) {
  d.expect("sync");
  d.expect("b32");
  const std::span<const syntax::Operand> results = d.elements(0);
  const Register operands[] = {d.result(results[0]),
                               results.size() > 1 ? d.result(results[1]) : d.temporary(),
                               d.source(1), d.source(2), d.source(3)};
  d.emitCollective(d.oneOf(kShuffles).handler, operands, d.source(4));
}

/// Gives each lane `kFunction(source, members)`, where the members are those that take part.
template <auto kFunction> void combine(Warp& warp, const Instruction& instruction, Mask lanes) {
  Lanes results = {};
  for (const int lane : LaneSet(lanes))
    results[lane] =
        kFunction(warp, instruction.operands[1], lanes & warp[instruction.members][lane]);
  warp.write(instruction.operands[0], results, lanes);
}

Mask ballot(const Warp& warp, Register predicate, Mask members) {
  return warp.where(predicate) & members;
}

bool any(const Warp& warp, Register predicate, Mask members) {
  return ballot(warp, predicate, members) != 0;
}

bool all(const Warp& warp, Register predicate, Mask members) {
  return ballot(warp, predicate, members) == members;
}

constexpr Variant kVotes[] = {
    {"ballot", combine<ballot>}, {"any", combine<any>}, {"all", combine<all>}};

template <class T, auto kOperation> uint32_t fold(const Warp& warp, Register reg, Mask members) {
  auto result = static_cast<T>(warp[reg][firstLane(members)]);
  for (const int lane : LaneSet(members & (members - 1)))
    result = kOperation(result, static_cast<T>(warp[reg][lane]));
  return result;
}

template <class T>
constexpr Variant kReductions[] = {
    {"add", combine<fold<uint32_t, std::plus{}>>},
    {"and", combine<fold<uint32_t, std::bit_and{}>>},
    {"or", combine<fold<uint32_t, std::bit_or{}>>},
    {"xor", combine<fold<uint32_t, std::bit_xor{}>>},
    {"min", combine<fold<T, [](T a, T b) { return std::min(a, b); }>>},
    {"max", combine<fold<T, [](T a, T b) { return std::max(a, b); }>>}};

void emitCombination(Decoder& d, const Variant& variant) {
  d.expect("sync");
  const Register operands[] = {d.result(0), d.source(1)};
  d.emitCollective(variant.handler, operands, d.source(2));
}

void vote(Decoder& d) {
  d.type();
  emitCombination(d, d.oneOf(kVotes));
}

void redux(Decoder& d) {
  const Type type = d.type();
  Decoder::require(type == Type::s32 || type == Type::u32);
  emitCombination(d, d.oneOf(type == Type::s32 ? kReductions<int32_t> : kReductions<uint32_t>));
}

void activemask(Decoder& d) {
  d.expect("b32");
  d.emit(
      [](Warp& warp, const Instruction& instruction, Mask lanes) {
        for (const int lane : LaneSet(lanes))
          warp[instruction.operands[0]][lane] = lanes;
      },
      {d.result(0)});
}

constexpr Opcode kOpcodes[] = {
    {"shfl", shfl}, {"vote", vote}, {"redux", redux}, {"activemask", activemask}};

} // namespace

std::span<const Opcode> collectiveOpcodes() { return kOpcodes; }

} // namespace ingot::sim
