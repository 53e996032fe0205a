// What NVRTC makes of ordinary code, interpreted, against the same code on the host.

#include "tests/simulated_gpu/self_test/gpu.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <random>

namespace ingot::sim::test {
namespace {

/// One text, as source for NVRTC and as a function of the host.
template <class Operand, class Result> struct Expression {
  const char* text;
  Result (*evaluate)(Operand a, Operand b);
};

/// The results of all expressions for the first pair of operands, then for the second, and so on.
template <class Stored, class Operand, class Expressions>
std::vector<Stored> interpret(const std::string& type, const Expressions& expressions,
                              const std::vector<Operand>& a, const std::vector<Operand>& b) {
  std::string source = "using T = " + type + R"(;
    using U32 = unsigned; using U64 = unsigned long long; using S64 = long long;
    PROBE(T* results, const T* as, const T* bs) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      const T a = as[i], b = bs[i];
      results += i * )" +
                       std::to_string(std::size(expressions)) + ";\n";
  for (const auto& expression : expressions)
    source += "*results++ = " + std::string(expression.text) + ";\n";
  const Gpu gpu;
  return gpu.run<Stored>(source + "}", {32, static_cast<unsigned>(a.size() / 32)},
                         a.size() * std::size(expressions), gpu.upload(a), gpu.upload(b));
}

using U32 = uint32_t;
using U64 = uint64_t;
using S64 = int64_t;

#define SAME(...) {#__VA_ARGS__, [](U64 a, [[maybe_unused]] U64 b) -> U64 { return __VA_ARGS__; }}
#define LIKE(text, ...) {text, [](U64 a, [[maybe_unused]] U64 b) -> U64 { return __VA_ARGS__; }}

const Expression<U64, U64> kIntegerExpressions[] = {
    SAME(a * b + (a - b)),
    SAME(a / (b | 1)),
    SAME(a % (b | 1)),
    SAME(S64(a | 1) / S64(b | 2)),
    SAME(S64(a | 1) % S64(b | 2)),
    SAME(a / 50257),
    SAME(S64(a) / 768),
    SAME(U32(a) / U32(b | 1)),
    SAME(int(a | 1) % int(b | 2)),
    SAME(U32(a) % 1000),
    SAME(int(a) / 7),
    SAME(S64(int(a)) * int(b)),
    SAME(U64(U32(a)) * U32(b) + a),
    SAME(short(a) * short(b)),
    SAME(short(a) / 3),
    SAME(static_cast<signed char>(a) >> 2),
    SAME(static_cast<unsigned short>(a) >> (b & 15)),
    SAME((a & ~b) | (a ^ (b >> 9))),
    SAME(a << (b & 63)),
    SAME(S64(a) >> (b & 63)),
    SAME(int(a) >> (b & 31)),
    SAME((a >> 13) & 0x7ff),
    SAME(int(U32(a) << 7) >> 20),
    SAME((U32(a) << 13) | (U32(a) >> 19)),
    SAME((a << 17) | (a >> 47)),
    SAME((U64(U32(a)) << 32) | U32(b)),
    SAME(S64(a) < S64(b) ? a : b),
    SAME(U32(a) > U32(b) ? U32(a) : U32(b)),
    SAME((short(a) <= short(b)) != (a >= b)),
    SAME(int(a | 1) < 0 ? -int(a | 1) : int(a | 1)),
    SAME(S64(float(int(a) >> 1))),
    SAME(U64(float(a >> 1))),
    SAME(S64(double(S64(a) >> 2))),
    LIKE("__umul64hi(a, b)", (__uint128_t{a} * b) >> 64),
    LIKE("__mulhi(a, b)", (S64(int(a)) * int(b)) >> 32),
    LIKE("__popcll(a) + 100 * __popc(b)", std::popcount(a) + 100 * std::popcount(U32(b))),
    LIKE("__clzll(a) + 100 * __clz(b)", std::countl_zero(a) + 100 * std::countl_zero(U32(b))),
    LIKE("__ffs(a)", U32(a) == 0 ? 0 : std::countr_zero(U32(a)) + 1),
    LIKE("__funnelshift_r(a, a >> 32, b)", U32(a >> (b & 31))),
    LIKE("__funnelshift_l(a, a >> 32, b)", (a << (b & 31)) >> 32),
    LIKE("__funnelshift_rc(a, a >> 32, b & 63)", U32(a >> std::min<U64>(b & 63, 32))),
    LIKE("__byte_perm(a, a >> 32, 0x5432)", U32(a >> 16)),
    LIKE(
        R"([&] { U32 r; asm("prmt.b32 %0, %1, 0, 0x9910;" : "=r"(r) : "r"(U32(a))); return r; }())",
        U32(short(a))),
    LIKE(R"([&] { U32 r; asm("lop3.b32 %0, %1, %2, %3, 0xca;" : "=r"(r)
                             : "r"(U32(a)), "r"(U32(b)), "r"(U32(a >> 32))); return r; }())",
         U32((a & b) | (~a & (a >> 32)))),
    LIKE(
        R"([&] { U64 r; asm("bfi.b64 %0, %1, %2, 28, 8;" : "=l"(r)
                             : "l"(a), "l"(b)); return r; }())",
        (b & ~(U64{0xff} << 28)) | ((a & 0xff) << 28)),
    LIKE(R"([&] { int r; asm("bfe.s32 %0, %1, 4, 9;" : "=r"(r) : "r"(U32(a))); return r; }())",
         int(U32(a) << 19) >> 23)};

#undef SAME
#undef LIKE

TEST(SimulatedArithmetic, IntegersAreExact) {
  std::vector<U64> a;
  std::vector<U64> b;
  const U64 edges[] = {0, 1, 31, 0x7fffffff, 0x80000000, 0xffffffff, U64{1} << 63, ~U64{0}};
  for (const U64 first : edges) {
    a.insert(a.end(), std::size(edges), first);
    b.insert(b.end(), std::begin(edges), std::end(edges));
  }
  // Of all lengths, so that a warp takes both the 32-bit and the 64-bit path of a division.
  for (std::mt19937_64 random(a.size()); a.size() < 512;) {
    a.push_back(static_cast<S64>(random()) >> (a.size() % 61));
    b.push_back(static_cast<S64>(random()) >> (a.size() % 59));
  }
  const std::vector<U64> results = interpret<U64>("unsigned long long", kIntegerExpressions, a, b);
  for (size_t i = 0, next = 0; i < a.size(); ++i)
    for (const auto& [text, evaluate] : kIntegerExpressions)
      ASSERT_EQ(results[next++], evaluate(a[i], b[i])) << text << " of " << a[i] << ", " << b[i];
}

struct Function : Expression<double, double> {
  /// CUDA's documented bound: units in the last place, from the correctly rounded result.
  double error;
};

#define FUNCTION(text, error, ...)                                                                 \
  {{text, [](double a, [[maybe_unused]] double b) -> double { return __VA_ARGS__; }}, error}

/// The greatest f32 that is not above the value.
double roundDown(double value) {
  const auto nearest = static_cast<float>(value);
  return nearest > value ? std::nextafter(nearest, -INFINITY) : nearest;
}

const Function kFunctions[] = {FUNCTION("a * b", 0, a* b),
                               FUNCTION("a / b", 0, a / b),
                               FUNCTION("1 / a", 0, 1 / a),
                               FUNCTION("sqrtf(a)", 0, std::sqrt(a)),
                               FUNCTION("fmaf(a, b, -1)", 0, std::fma(a, b, -1)),
                               FUNCTION("__fmul_rd(a, b)", 0, roundDown(a* b)),
                               FUNCTION("__fmul_ru(a, b)", 0, -roundDown(-a* b)),
                               FUNCTION("fmaxf(a, b)", 0, std::fmax(a, b)),
                               FUNCTION("fminf(fabsf(a), -b)", 0, std::fmin(std::abs(a), -b)),
                               FUNCTION("__saturatef(a)", 0, std::fmin(std::fmax(a, 0), 1)),
                               FUNCTION("floorf(a)", 0, std::floor(a)),
                               FUNCTION("ceilf(a)", 0, std::ceil(a)),
                               FUNCTION("rintf(a)", 0, std::rint(a)),
                               FUNCTION("roundf(a)", 0, std::round(a)),
                               FUNCTION("fmodf(a, b)", 0, std::fmod(a, b)),
                               FUNCTION("!(a < b) + 2 * (a != b)", 0, !(a < b) + 2 * (a != b)),
                               FUNCTION("isfinite(a)", 0, std::isfinite(a)),
                               FUNCTION("rsqrtf(a)", 2, 1 / std::sqrt(a)),
                               FUNCTION("expf(a)", 2, std::exp(a)),
                               FUNCTION("exp2f(a)", 2, std::exp2(a)),
                               FUNCTION("expm1f(a)", 1, std::expm1(a)),
                               FUNCTION("logf(a)", 1, std::log(a)),
                               FUNCTION("log1pf(a)", 1, std::log1p(a)),
                               FUNCTION("powf(a, b)", 4, std::pow(a, b)),
                               FUNCTION("tanhf(a)", 2, std::tanh(a)),
                               FUNCTION("erff(a)", 2, std::erf(a)),
                               FUNCTION("erfcf(a)", 4, std::erfc(a)),
                               FUNCTION("sinf(a)", 2, std::sin(a)),
                               FUNCTION("cosf(a)", 2, std::cos(a))};

#undef FUNCTION

bool isWithin(float actual, double exact, double units) {
  const auto rounded = static_cast<float>(exact);
  if (!std::isfinite(rounded))
    return std::isnan(rounded) ? std::isnan(actual) : actual == rounded;
  const double unit = std::ldexp(1, std::max(std::ilogb(rounded), -126) - 23);
  return std::abs(actual - rounded) <= units * unit;
}

TEST(SimulatedArithmetic, MathFunctionsKeepTheirDocumentedBounds) {
  std::vector<float> a;
  std::vector<float> b;
  // Above 105615 sinf and cosf take their slow path, through a table and a local array.
  const float edges[] = {0, -1, 2.5F, 1e-41F, 1e6F, -3e38F, INFINITY, NAN};
  for (const float first : edges) {
    a.insert(a.end(), std::size(edges), first);
    b.insert(b.end(), std::begin(edges), std::end(edges));
  }
  std::mt19937 random(a.size());
  for (std::normal_distribution<float> normal; a.size() < 1024;) {
    a.push_back(std::ldexp(normal(random), static_cast<int>(a.size() % 40) - 12));
    b.push_back(normal(random));
  }
  const std::vector<float> results = interpret<float>("float", kFunctions, a, b);
  for (size_t i = 0, next = 0; i < a.size(); ++i)
    for (const Function& function : kFunctions)
      ASSERT_PRED3(isWithin, results[next++], function.evaluate(a[i], b[i]), function.error)
          << function.text << " of " << a[i] << ", " << b[i];
}

TEST(SimulatedArithmetic, ConversionsRoundAndSaturate) {
  struct Case {
    float value;
    /// The value in the high half and 1 in the low, as f16 and as bf16.
    uint32_t f16s, bf16s;
    int32_t truncated, floored;
    /// The f16 and the bf16, widened again.
    float f16, bf16;
  };
  const std::vector<Case> cases = {
      {-2.5F, 0xc1003c00, 0xc0203f80, -2, -3, -2.5F, -2.5F},
      {0x1.01p0F, 0x3c043c00, 0x3f803f80, 1, 1, 0x1.01p0F, 1},          // a tie, down to even
      {0x1.03p0F, 0x3c0c3c00, 0x3f823f80, 1, 1, 0x1.03p0F, 0x1.04p0F},  // a tie, up to even
      {0x1.006p0F, 0x3c023c00, 0x3f803f80, 1, 1, 0x1.008p0F, 1},        // the same in f16
      {0x1.8p-24F, 0x00023c00, 0x33c03f80, 0, 0, 0x1p-23F, 0x1.8p-24F}, // and among its subnormals
      {65520, 0x7c003c00, 0x47803f80, 65520, 65520, INFINITY, 65536},
      {-0x1p40F, 0xfc003c00, 0xd3803f80, INT32_MIN, INT32_MIN, -INFINITY, -0x1p40F},
      {0x1.fffffep127F, 0x7c003c00, 0x7f803f80, INT32_MAX, INT32_MAX, INFINITY, INFINITY},
      {NAN, 0x7fff3c00, 0x7fff3f80, 0, 0, std::bit_cast<float>(0x7fffffff),
       std::bit_cast<float>(0x7fffffff)}};
  const char* source = R"cuda(
    struct Case { float value; unsigned f16s, bf16s; int truncated, floored; float f16, bf16; };
    PROBE(Case* results, const Case* cases) {
      Case c = {cases[threadIdx.x].value};
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(c.f16s) : "f"(c.value), "f"(1.0f));
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(c.bf16s) : "f"(c.value), "f"(1.0f));
      asm("{.reg .b16 h; cvt.rn.f16.f32 h, %1; cvt.f32.f16 %0, h;}" : "=f"(c.f16) : "f"(c.value));
      asm("{.reg .b16 h; cvt.rn.bf16.f32 h, %1; cvt.f32.bf16 %0, h;}"
          : "=f"(c.bf16) : "f"(c.value));
      c.truncated = __float2int_rz(c.value);
      c.floored = __float2int_rd(c.value);
      results[threadIdx.x] = c;
    })cuda";
  using Words = std::array<uint32_t, sizeof(Case) / 4>;
  const Gpu gpu;
  const std::vector<Words> results = gpu.run<Words>(source, {static_cast<unsigned>(cases.size())},
                                                    cases.size(), gpu.upload(cases));
  for (size_t i = 0; i < cases.size(); ++i)
    EXPECT_EQ(results[i], std::bit_cast<Words>(cases[i])) << cases[i].value;
}

} // namespace
} // namespace ingot::sim::test
