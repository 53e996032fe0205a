// The vocabulary that PTX's text and its decoded form share.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ingot::sim {

/// Untyped bits, such as .b32, count as unsigned.
enum class Type : uint8_t {
  pred,
  u8,
  s8,
  u16,
  s16,
  u32,
  s32,
  u64,
  s64,
  f16,
  bf16,
  f16x2,
  bf16x2,
  f32,
  f64
};

/// Constant memory counts as global.
enum class Space : uint8_t { generic, global, shared, local, param };

/// Names are without their dot.
std::optional<Type> typeNamed(std::string_view name);
std::optional<Space> spaceNamed(std::string_view name);
std::string_view nameOf(Space space);

uint32_t sizeOf(Type type);

constexpr bool isSigned(Type type) {
  return type == Type::s8 || type == Type::s16 || type == Type::s32 || type == Type::s64;
}

constexpr bool isFloat(Type type) { return type >= Type::f16; }

/// The number of a 32-bit word in each thread's register file. A 64-bit value takes that word and
/// the next. A narrower one takes the low bits of a word, and the others mean nothing.
using Register = uint32_t;

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  uint64_t count() const { return uint64_t{x} * y * z; }
  /// The position with this flat index, x varying fastest.
  Dim3 at(uint64_t index) const {
    return {static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
            static_cast<uint32_t>(index / x / y)};
  }
  bool operator==(const Dim3&) const = default;
};

} // namespace ingot::sim
