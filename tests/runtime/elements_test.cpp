#include "runtime/elements.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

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
