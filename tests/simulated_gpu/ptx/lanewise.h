// Turns a function of scalars into a step that applies it to a whole warp. The function's signature
// says how to read and write the registers:
//
//   define(decoder, [](int32_t a, int32_t b) { return int64_t{a} * b; });  // mul.wide.s32
//
// It is applied in all 32 lanes, so that the loop vectorises, and must be defined for any operands.
#pragma once

#include "tests/simulated_gpu/ptx/decoder.h"
#include "tests/simulated_gpu/ptx/warp.h"

#include <cmath>
#include <type_traits>
#include <utility>

namespace ingot::sim {

/// The NaN that every f32 operation of a GPU produces. Unlike x86's it is positive.
constexpr uint32_t kCanonicalNan = 0x7fffffff;

template <class T> T readLane(const Lanes* words, int lane) {
  if constexpr (sizeof(T) == 8)
    return std::bit_cast<T>(words[0][lane] | (uint64_t{words[1][lane]} << 32));
  else if constexpr (sizeof(T) == 4)
    return std::bit_cast<T>(words[0][lane]);
  else
    return static_cast<T>(words[0][lane]);
}

template <class T> void writeLane(Lanes* words, int lane, T value) {
  if constexpr (sizeof(T) == 8) {
    words[0][lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(value));
    words[1][lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(value) >> 32);
  } else if constexpr (std::is_same_v<T, float>) {
    words[0][lane] = std::isnan(value) ? kCanonicalNan : std::bit_cast<uint32_t>(value);
  } else {
    words[0][lane] = static_cast<uint32_t>(+value);
  }
}

template <class Function, class Signature = decltype(+Function())> struct Lanewise;

template <class Function, class Result, class... Sources>
struct Lanewise<Function, Result (*)(Sources...)> {
  static constexpr size_t kSources = sizeof...(Sources);

  static void run(Warp& warp, const Instruction& instruction, Mask lanes) {
    constexpr int kWords = sizeof(Result) == 8 ? 2 : 1;
    Lanes result[kWords];
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      const Lanes* const sources[] = {&warp[instruction.operands[kIndex + 1]]...};
      for (int lane = 0; lane < kWarpSize; ++lane)
        writeLane(result, lane, Function()(readLane<Sources>(sources[kIndex], lane)...));
    }(std::index_sequence_for<Sources...>());
    for (int word = 0; word < kWords; ++word)
      warp.write(instruction.operands[0] + word, result[word], lanes);
  }
};

/// Emits `result = function(sources...)`.
template <class Function, class... Registers>
void assign(Decoder& decoder, Register result, Function, Registers... sources) {
  static_assert(sizeof...(sources) == Lanewise<Function>::kSources);
  decoder.emit(Lanewise<Function>::run, {result, sources...});
}

/// Emits `function(sources...)` and returns the temporary that holds it.
template <class Function, class... Registers>
Register compute(Decoder& decoder, Function function, Registers... sources) {
  const Register result = decoder.temporary();
  assign(decoder, result, function, sources...);
  return result;
}

/// Emits `function` on the statement's operands, in order.
template <class Function> void define(Decoder& decoder, Function) {
  decoder.emitOnOperands(Lanewise<Function>::run, Lanewise<Function>::kSources);
}

template <class T> constexpr Type typeOf() {
  constexpr Type kUnsigned[] = {Type::u8, Type::u16, Type::u32, Type::u64};
  constexpr Type kSigned[] = {Type::s8, Type::s16, Type::s32, Type::s64};
  if constexpr (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? Type::f32 : Type::f64;
  else
    return (std::is_signed_v<T> ? kSigned : kUnsigned)[std::countr_zero(sizeof(T))];
}

/// Calls `body` with a value of the one among `Types` that stands for `type`.
template <class... Types, class Body> void forType(Type type, Body body) {
  Decoder::require(((type == typeOf<Types>() && (body(Types()), true)) || ...));
}

template <class Body> void forInteger(Type type, Body body) {
  forType<uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>(type, body);
}

/// For operations in which neither the sign nor the bits above the type's width matter.
template <class Body> void forWord(Type type, Body body) {
  forType<uint32_t, uint64_t>(sizeOf(type) == 8 ? Type::u64 : Type::u32, body);
}

} // namespace ingot::sim
