// The check that admits a CPU's bf16 instructions, on stand-ins with and without planted faults.

#include "runtime/cpu/bf16_check.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

namespace ingot::cpu {
namespace {

using Vector = Bf16Instructions::Vector;

enum class Fault : uint8_t {
  none,
  lowerHalfFirst,
  roundsOnce,
  keepsSubnormalFactors,
  truncates,
  tiesAwayFromZero,
  narrowsSubnormals
};

/// By its fields, so that the floating-point mode has no say.
double valueOf(uint32_t bits, bool flushes = true) {
  const int exponent = static_cast<int>(bits >> 23U & 0xFFU);
  if (exponent != 0)
    return std::bit_cast<float>(bits);
  const double magnitude = flushes ? 0 : std::ldexp(bits & 0x7FFFFFU, -149);
  return bits >> 31U != 0 ? -magnitude : magnitude;
}

/// Products of bf16 are exact in double, and its sums have the digits to round twice unharmed.
template <Fault kFault> Vector dot(const Vector& sums, const Vector& a, const Vector& b) {
  Vector result;
  for (size_t i = 0; i < result.size(); ++i) {
    const bool flushes = kFault != Fault::keepsSubnormalFactors;
    double first = valueOf(a[i] & 0xFFFF0000, flushes) * valueOf(b[i] & 0xFFFF0000, flushes);
    double second = valueOf(a[i] << 16U, flushes) * valueOf(b[i] << 16U, flushes);
    if (kFault == Fault::lowerHalfFirst)
      std::swap(first, second);
    double sum = valueOf(sums[i]) + first;
    if (kFault != Fault::roundsOnce)
      sum = valueOf(std::bit_cast<uint32_t>(static_cast<float>(sum)));
    result[i] = std::bit_cast<uint32_t>(static_cast<float>(sum + second));
  }
  return result;
}

template <Fault kFault> Vector narrow(const Vector& x) {
  Vector result;
  for (size_t i = 0; i < result.size(); ++i) {
    const uint32_t kept = x[i] >> 16U;
    const uint32_t rest = x[i] & 0xFFFFU;
    const bool tieGoesUp = kept % 2 == 1 || kFault == Fault::tiesAwayFromZero;
    const bool up = kFault != Fault::truncates && (rest > 0x8000 || (rest == 0x8000 && tieGoesUp));
    if (std::isnan(valueOf(x[i])))
      result[i] = kept | 0x40U;
    else if (valueOf(x[i]) == 0 && kFault != Fault::narrowsSubnormals)
      result[i] = kept & 0x8000U;
    else
      result[i] = kept + (up ? 1 : 0);
  }
  return result;
}

template <Fault kFault> bool isAdmitted() { return matchesModel({dot<kFault>, narrow<kFault>}); }

TEST(Bf16Check, AdmitsInstructionsThatFollowTheModel) { EXPECT_TRUE(isAdmitted<Fault::none>()); }

TEST(Bf16Check, RefusesEveryOtherWayToRound) {
  EXPECT_FALSE(isAdmitted<Fault::lowerHalfFirst>());
  EXPECT_FALSE(isAdmitted<Fault::roundsOnce>());
  EXPECT_FALSE(isAdmitted<Fault::keepsSubnormalFactors>());
  EXPECT_FALSE(isAdmitted<Fault::truncates>());
  EXPECT_FALSE(isAdmitted<Fault::tiesAwayFromZero>());
  EXPECT_FALSE(isAdmitted<Fault::narrowsSubnormals>());
}

#if defined(__x86_64__)
// A CPU that fails this gets right results, at half the speed that it could have.
TEST(LongBf16Check, ThisCpusInstructionsFollowTheModel) {
  if (!__builtin_cpu_supports("avx512bf16"))
    GTEST_SKIP() << "this CPU has no bf16 instructions";
  EXPECT_TRUE(hasExactBf16());
}
#endif

} // namespace
} // namespace ingot::cpu
