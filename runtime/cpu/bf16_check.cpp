#include "runtime/cpu/bf16_check.h"

#include "runtime/cpu/float_mode.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ingot::cpu {
namespace {

using Vector = Bf16Instructions::Vector;

constexpr uint32_t kSign = 0x80000000;
constexpr uint32_t kExponent = 0x7F800000;
constexpr uint32_t kUpperHalf = 0xFFFF0000;
constexpr int kVectorsPerRange = 32;

/// Biased exponents around which both factors and the sum are drawn.
struct Range {
  int a, b, sum;
};
constexpr std::array<Range, 6> kRanges = {{
    {127, 127, 127}, // Cancellation and ties.
    {127, 127, 140}, // Products that are partly absorbed.
    {64, 64, 1},     // Results that underflow.
    {1, 250, 124},   // Subnormal factors.
    {190, 190, 253}, // Overflow.
    {254, 1, 128},   // Infinities, NaNs and zeros.
}};

uint32_t draw(std::mt19937& random, int exponent) {
  const int near = std::clamp(exponent + static_cast<int>(random() % 7) - 3, 0, 255);
  // Short mantissas make ties, infinities and zeros.
  const uint32_t mantissa = 0x7FFFFFU << (random() % 24) & 0x7FFFFFU;
  return (random() & (kSign | mantissa)) | static_cast<uint32_t>(near) << 23U;
}

uint32_t drawPair(std::mt19937& random, int exponent) {
  const uint32_t upper = draw(random, exponent) & kUpperHalf;
  return upper | draw(random, exponent) >> 16U;
}

float real(uint32_t bits) { return std::bit_cast<float>(bits); }

uint32_t modelOfDot(uint32_t sum, uint32_t a, uint32_t b) {
  const float first = std::fma(real(a & kUpperHalf), real(b & kUpperHalf), real(sum));
  return std::bit_cast<uint32_t>(std::fma(real(a << 16U), real(b << 16U), first));
}

uint32_t modelOfNarrow(uint32_t x) {
  if ((x & kExponent) == 0)
    return x & kSign;
  return std::isnan(real(x)) ? x : (x + 0x7FFF + (x >> 16U & 1U)) & kUpperHalf;
}

bool same(uint32_t a, uint32_t b) { return a == b || (std::isnan(real(a)) && std::isnan(real(b))); }

#if defined(__x86_64__)

[[gnu::target("avx512f,avx512bf16")]] Vector dotOnCpu(const Vector& sums, const Vector& a,
                                                      const Vector& b) {
  Vector result;
  const auto left = reinterpret_cast<__m512bh>(_mm512_loadu_ps(a.data()));
  const auto right = reinterpret_cast<__m512bh>(_mm512_loadu_ps(b.data()));
  _mm512_storeu_ps(result.data(), _mm512_dpbf16_ps(_mm512_loadu_ps(sums.data()), left, right));
  return result;
}

[[gnu::target("avx512f,avx512bf16")]] Vector narrowOnCpu(const Vector& x) {
  Vector result;
  const auto halves = reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(_mm512_loadu_ps(x.data())));
  _mm512_storeu_si512(result.data(), _mm512_cvtepu16_epi32(halves));
  return result;
}

#endif

} // namespace

bool matchesModel(const Bf16Instructions& instructions) {
  const KernelFloatMode mode;
  std::mt19937 random; // NOLINT(bugprone-random-generator-seed): the same cases on every machine.
  for (const Range& range : kRanges) {
    for (int i = 0; i < kVectorsPerRange; ++i) {
      Vector sums;
      Vector a;
      Vector b;
      std::ranges::generate(sums, [&] { return draw(random, range.sum); });
      std::ranges::generate(a, [&] { return drawPair(random, range.a); });
      std::ranges::generate(b, [&] { return drawPair(random, range.b); });
      const Vector dots = instructions.dot(sums, a, b);
      const Vector narrow = instructions.narrow(sums);
      for (size_t lane = 0; lane < sums.size(); ++lane)
        if (!same(dots[lane], modelOfDot(sums[lane], a[lane], b[lane])) ||
            !same(narrow[lane] << 16U, modelOfNarrow(sums[lane])))
          return false;
    }
  }
  return true;
}

#if defined(__x86_64__)

bool hasExactBf16() {
  __builtin_cpu_init();
  static const bool kIsExact =
      __builtin_cpu_supports("avx512bf16") && matchesModel({dotOnCpu, narrowOnCpu});
  return kIsExact;
}

bool hasFastBf16() { return hasExactBf16() && __builtin_cpu_is("amd"); }

#else

bool hasExactBf16() { return false; }
bool hasFastBf16() { return false; }

#endif

} // namespace ingot::cpu
