#include "runtime/base/elements.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <vector>

namespace ingot {
namespace {

uint16_t encode(DType dtype, double value) {
  uint16_t bits = 0;
  storeElement(dtype, value, reinterpret_cast<std::byte*>(&bits));
  return bits;
}

float decode(DType dtype, uint16_t bits) {
  return loadElement(dtype, reinterpret_cast<const std::byte*>(&bits));
}

TEST(Elements, EverySixteenBitNumberRoundTrips) {
  for (const DType dtype : {bf16, f16}) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
      const float value = decode(dtype, bits);
      if (std::isnan(value))
        ASSERT_TRUE(std::isnan(decode(dtype, encode(dtype, value))));
      else
        ASSERT_EQ(encode(dtype, value), bits);
    }
  }
}

TEST(Elements, BFloat16IsTheTopOfAFloat) {
  for (const uint32_t bits : {0x0001U, 0x0080U, 0x3f80U, 0xc2f7U, 0x7f7fU, 0xff80U})
    EXPECT_EQ(decode(bf16, bits), std::bit_cast<float>(bits << 16U));
}

TEST(Elements, Float16RoundsToNearestEven) {
  EXPECT_EQ(encode(f16, 1), 0x3c00);
  EXPECT_EQ(encode(f16, 2049), encode(f16, 2048));
  EXPECT_EQ(encode(f16, 2051), encode(f16, 2052));
  EXPECT_EQ(encode(f16, 65519), 0x7bff);
  EXPECT_EQ(encode(f16, 65520), 0x7c00);
  EXPECT_EQ(encode(f16, -1e30), 0xfc00);
  EXPECT_EQ(encode(f16, 0x1p-24), 1);
  EXPECT_EQ(encode(f16, 0x1p-25), 0);
}

TEST(Elements, RoundingAsKernelsDiffersOnlyInFlushingSubnormals) {
  // Each 16-bit pattern, with what follows it around the ties of both types.
  std::vector<uint32_t> floats;
  for (uint32_t top = 0; top <= UINT16_MAX; ++top) {
    for (const uint32_t rest : {0x0U, 0x1U, 0xfffU, 0x1000U, 0x3000U, 0x7fffU, 0x8000U, 0x8001U})
      floats.push_back((top << 16U) | rest);
  }
  std::vector<uint16_t> rounded(floats.size());
  for (const DType dtype : {bf16, f16}) {
    roundAsKernels(std::as_bytes(std::span(floats)), dtype,
                   std::as_writable_bytes(std::span(rounded)));
    for (size_t i = 0; i < floats.size(); ++i) {
      const auto value = std::bit_cast<float>(floats[i]);
      const bool isFlushed = std::fpclassify(value) == FP_SUBNORMAL;
      ASSERT_EQ(rounded[i], encode(dtype, isFlushed ? std::copysign(0.0F, value) : value)) << value;
    }
  }
}

TEST(Elements, IntegersSaturate) {
  const auto stored = [](double value) {
    int32_t integer = 1;
    storeElement(i32, value, reinterpret_cast<std::byte*>(&integer));
    return integer;
  };
  EXPECT_EQ(stored(-2.9), -2);
  EXPECT_EQ(stored(1e20), INT32_MAX);
  EXPECT_EQ(stored(NAN), 0);
}

TEST(Types, PrintAsInMessages) {
  EXPECT_EQ(toString(Shape{8, 1024, 768}), "[8,1024,768]");
  EXPECT_EQ(toString(Shape{}), "[]");
  EXPECT_EQ(toString(bf16), "bf16");
  EXPECT_EQ(formatBytes(1023), "1023 B");
  EXPECT_EQ(formatBytes(1536_MiB), "1.50 GiB");
  EXPECT_EQ(formatBytes(UINT64_MAX), "16.00 EiB");
}

} // namespace
} // namespace ingot
