#include "runtime/base/elements.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

namespace ingot {

namespace {

/// A float of 16 or 8 bits: a sign, an exponent, and a fraction of `fractionBits`.
struct NarrowFormat {
  explicit NarrowFormat(DType dtype)
      : signBit(1 << (8 * elementSize(dtype) - 1)), fractionBits(elementTypeOf(dtype).fractionBits),
        hasInfinity(dtype != DType::e4m3), saturates(isFp8(dtype)) {}

  int signBit;
  int fractionBits;
  bool hasInfinity;
  bool saturates;

  int one() const { return 1 << fractionBits; }
  /// What follows the largest number: without an infinity, the one NaN.
  int infinity() const { return signBit - (hasInfinity ? one() : 1); }
  /// The exponent of the smallest normal number.
  int minExponent() const { return 2 - (signBit / one() / 2); }

  float decode(int bits) const {
    const int magnitude = bits % signBit;
    float value = std::numeric_limits<float>::quiet_NaN();
    if (magnitude == infinity() && hasInfinity) {
      value = std::numeric_limits<float>::infinity();
    } else if (magnitude < infinity()) {
      const int doublings = std::max((magnitude / one()) - 1, 0);
      value = std::ldexp(static_cast<float>(magnitude - (doublings * one())),
                         minExponent() + doublings - fractionBits);
    }
    return bits >= signBit ? -value : value;
  }

  uint16_t encode(double value) const {
    const int sign = std::signbit(value) ? signBit : 0;
    const int limit = infinity() - (saturates ? 1 : 0);
    if (std::isnan(value))
      return sign + infinity() + (hasInfinity ? one() / 2 : 0);
    if (std::isinf(value))
      return sign + limit;
    const int exponent = std::max(std::ilogb(value), minExponent());
    // A significand that rounds up to the next power of two carries into the exponent.
    const auto significand = std::lrint(std::ldexp(std::abs(value), fractionBits - exponent));
    const int magnitude = ((exponent - minExponent()) * one()) + static_cast<int>(significand);
    return sign + std::min(magnitude, limit);
  }

  /// For 16 bits: encodes the f32 with these bits, and flushes it to zero if it is subnormal.
  uint16_t encodeFlushed(uint32_t bits) const {
    constexpr uint32_t kFractionBits = 23;
    constexpr uint32_t kInfinity = 0x7f800000;
    const uint32_t sign = bits >> 31U << 15U;
    const uint32_t magnitude = (bits & kInfinity) == 0 ? 0 : bits & uint32_t{INT32_MAX};
    // Below the smallest normal number the leading bit moves down into the fraction.
    const uint32_t lowest = minExponent() + 127;
    const uint32_t exponent = std::clamp(magnitude >> kFractionBits, 1U, lowest);
    const uint32_t scaled = magnitude - ((exponent - 1) << kFractionBits);
    const uint32_t shift = std::min(kFractionBits - fractionBits + lowest - exponent, 25U);
    const uint32_t half = (1U << (shift - 1)) - 1 + ((scaled >> shift) & 1U);
    const uint32_t rounded = std::min<uint32_t>((scaled + half) >> shift, infinity());
    return sign + rounded + (magnitude > kInfinity ? one() / 2 : 0);
  }
};

template <class Value> Value load(const std::byte* element) {
  Value value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class Value> void store(Value value, std::byte* element) {
  std::memcpy(element, &value, sizeof value);
}

int32_t saturate(double value) {
  using Limits = std::numeric_limits<int32_t>;
  if (std::isnan(value))
    return 0;
  return static_cast<int32_t>(std::clamp<double>(value, Limits::min(), Limits::max()));
}

/// `encodeFlushed` for bf16, in a form that compilers vectorise for any CPU.
uint16_t upperHalfRounded(uint32_t bits) {
  constexpr int32_t kInfinity = 0x7f800000;
  constexpr uint32_t kNan = 0x7fc00000;
  const uint32_t sign = bits & ~uint32_t{INT32_MAX};
  const auto magnitude = static_cast<int32_t>(bits ^ sign);
  const uint32_t rounded = (bits ^ sign) + 0x7fffU + ((bits >> 16U) & 1U);
  const uint32_t finite = (magnitude & kInfinity) == 0 ? 0 : rounded;
  return (sign | (magnitude > kInfinity ? kNan : finite)) >> 16U;
}

/// For each 16-bit type, the value of every bit pattern.
auto allValues() {
  std::array<std::vector<float>, kElementTypes.size()> tables;
  for (const ElementType& type : kElementTypes)
    for (int bits = 0; isHalf(type.dtype) && bits <= UINT16_MAX; ++bits)
      tables.at(static_cast<size_t>(type.dtype)).push_back(NarrowFormat(type.dtype).decode(bits));
  return tables;
}

} // namespace

float loadElement(DType dtype, const std::byte* element) {
  if (dtype == f32)
    return load<float>(element);
  if (dtype == i32)
    return static_cast<float>(load<int32_t>(element));
  if (dtype == boolean)
    return load<uint8_t>(element);
  return NarrowFormat(dtype).decode(isFp8(dtype) ? load<uint8_t>(element)
                                                 : load<uint16_t>(element));
}

void storeElement(DType dtype, double value, std::byte* element) {
  if (dtype == f32)
    store(static_cast<float>(value), element);
  else if (dtype == i32)
    store(saturate(value), element);
  else if (dtype == boolean)
    store(static_cast<uint8_t>(value != 0), element);
  else if (isFp8(dtype))
    store(static_cast<uint8_t>(NarrowFormat(dtype).encode(value)), element);
  else
    store(NarrowFormat(dtype).encode(value), element);
}

void convertElements(DType fromType, std::span<const std::byte> from, DType toType,
                     std::span<std::byte> to) {
  const size_t fromSize = elementSize(fromType);
  const size_t toSize = elementSize(toType);
  const size_t count = to.size() / toSize;
  if (toType != f32 || !isHalf(fromType)) {
    for (size_t i = 0; i < count; ++i)
      storeElement(toType, loadElement(fromType, &from[i * fromSize]), &to[i * toSize]);
    return;
  }
  // Published weights are mostly 16-bit, and there are billions of them.
  if (fromType == bf16) {
    for (size_t i = 0; i < count; ++i)
      store(uint32_t{load<uint16_t>(&from[i * sizeof(uint16_t)])} << 16U, &to[i * sizeof(float)]);
    return;
  }
  static const auto kTables = allValues();
  const std::vector<float>& table = kTables.at(static_cast<size_t>(fromType));
  for (size_t i = 0; i < count; ++i)
    store(table[load<uint16_t>(&from[i * fromSize])], &to[i * toSize]);
}

void roundAsKernels(std::span<const std::byte> from, DType half, std::span<std::byte> to) {
  if (half == bf16) {
    for (size_t i = 0; i < to.size() / sizeof(uint16_t); ++i)
      store(upperHalfRounded(load<uint32_t>(&from[i * sizeof(float)])), &to[i * sizeof(uint16_t)]);
    return;
  }
  const NarrowFormat format(half);
  for (size_t i = 0; i < to.size(); i += sizeof(uint16_t))
    store(format.encodeFlushed(load<uint32_t>(&from[2 * i])), &to[i]);
}

} // namespace ingot
