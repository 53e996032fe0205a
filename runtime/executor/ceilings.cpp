// This file is compiled with contraction on, so that a product and a sum are one instruction.

#include "runtime/executor/ceilings.h"

#include "runtime/cpu/arena.h"
#include "runtime/cpu/bf16_check.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/profile/span.h"
#include "runtime/program/reader.h"
#include "runtime/program/roofline.h"

#include <ingot/error.h>
#include <ingot/machine.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <limits>

namespace ingot {

namespace {

/// A trial takes a few milliseconds, in which a thread seldom loses its core.
constexpr int kIterations = 2'000'000;
constexpr int kArithmeticTrials = 20;
/// Source and target together; several times a CPU's last cache.
constexpr uint64_t kCopyBytes = 512_MiB;
constexpr int kCopyTrials = 8;

/// Arithmetic on registers alone, which returns its flops.
using Arithmetic = int64_t (*)();

template <class Vector> struct MultiplyAdd {
  static constexpr int kFlopsPerLane = 2;
  static void apply(Vector& chain, const Vector& operand) { chain = (chain * operand) + operand; }
};

/// The chains cover the latency of every unit, and stay in registers.
template <class Vector, int Chains, class Instruction = MultiplyAdd<Vector>>
[[gnu::always_inline]] inline int64_t repeat() {
  // Volatile operands and results keep the optimiser from folding or merging the chains.
  volatile float opaque = 0.5F;
  const Vector half = Vector{} + opaque;
  Vector chains[Chains];
#pragma GCC unroll 32
  for (Vector& chain : chains)
    chain = Vector{} + opaque;
  for (int i = 0; i < kIterations; ++i) {
#pragma GCC unroll 32
    for (Vector& chain : chains)
      Instruction::apply(chain, half);
  }
#pragma GCC unroll 32
  for (const Vector& chain : chains) {
    [[maybe_unused]] const volatile Vector result = chain;
  }
  return int64_t{Instruction::kFlopsPerLane} * kIterations * Chains *
         (sizeof(Vector) / sizeof(float));
}

#if defined(__x86_64__)

using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

/// `vdpbf16ps` adds two products to each lane.
struct DotProduct {
  static constexpr int kFlopsPerLane = 4;
  [[gnu::target("avx512bf16")]] static void apply(Floats16& chain, const Floats16& operand) {
    const auto pairs = reinterpret_cast<__m512bh>(operand);
    chain = _mm512_dpbf16_ps(chain, pairs, pairs);
  }
};

[[gnu::target("avx2,fma")]] int64_t multiplyAddAvx2() { return repeat<Floats8, 12>(); }
[[gnu::target("avx512f")]] int64_t multiplyAddAvx512() { return repeat<Floats16, 24>(); }
[[gnu::target("avx512bf16")]] int64_t dotProducts() { return repeat<Floats16, 24, DotProduct>(); }

/// Every program needs AVX2 at least.
Arithmetic widestF32() {
  return __builtin_cpu_supports("avx512f") ? multiplyAddAvx512 : multiplyAddAvx2;
}

Arithmetic widestBf16() { return __builtin_cpu_supports("avx512bf16") ? dotProducts : nullptr; }

#else

using Floats4 [[gnu::vector_size(16)]] = float;

Arithmetic widestF32() { return repeat<Floats4, 24>; }
Arithmetic widestBf16() { return nullptr; }

#endif

/// One task for each thread.
class Race final : private cpu::Job {
public:
  explicit Race(uint32_t threads) : pool_(static_cast<int>(threads)), tasks_(threads) {}

  /// Noise only adds time, so the best trial is the ceiling.
  double bestNanoseconds(int trials, std::function<void(uint32_t task)> work) {
    work_ = std::move(work);
    int64_t best = std::numeric_limits<int64_t>::max();
    for (int trial = 0; trial < trials; ++trial) {
      const int64_t start = nowInNanoseconds();
      pool_.run(*this);
      best = std::min(best, nowInNanoseconds() - start);
    }
    return static_cast<double>(best);
  }

private:
  std::span<const uint32_t> taskCounts() const override { return {&tasks_, 1}; }
  void runTask(size_t /*launch*/, uint32_t task, int /*thread*/) noexcept override { work_(task); }

  cpu::ThreadPool pool_;
  uint32_t tasks_;
  std::function<void(uint32_t)> work_;
};

/// 0 for arithmetic that this CPU lacks.
double measureGflops(Race& race, int threads, Arithmetic arithmetic) {
  if (!arithmetic)
    return 0;
  const auto flops = static_cast<double>(threads * arithmetic());
  return flops / race.bestNanoseconds(kArithmeticTrials, [&](uint32_t) { arithmetic(); });
}

bool usesBf16(const format::Program& program) {
  for (const format::Module* module : items(program.modules())) {
    for (const flatbuffers::String* feature : items(module->features())) {
      if (text(feature) == cpu::kBf16Feature)
        return true;
    }
  }
  return false;
}

/// A limit on the process's addresses may leave less than `bytes`.
cpu::Arena arenaOfAtMost(uint64_t bytes, int processes) {
  for (; bytes > 1_MiB; bytes /= 2) {
    try {
      return cpu::Arena(bytes, processes);
    } catch (const InputError&) {
      continue;
    }
  }
  return cpu::Arena(bytes, processes);
}

/// Counts the bytes read and the bytes written, as STREAM does.
double measureCopy(Race& race, int threads, int processes) {
  // The buffer comes on top of the trainer's memory, so it takes only a small share.
  constexpr int kShareOfMemory = 16;
  const uint64_t bytes = std::min(kCopyBytes, availableMemory() / kShareOfMemory) / processes;
  const cpu::Arena arena = arenaOfAtMost(bytes, processes);
  const uint64_t part = arena.bytes().size() / 2 / threads;
  const auto sourceOf = [&](uint32_t task) { return &arena.bytes()[2 * part * task]; };
  // Pages that were never written would all be the same one.
  race.bestNanoseconds(1, [&](uint32_t task) { std::memset(sourceOf(task), 1, 2 * part); });
  const auto copy = [&](uint32_t task) {
    std::memcpy(sourceOf(task) + part, sourceOf(task), part);
  };
  return static_cast<double>(2 * part * threads) / race.bestNanoseconds(kCopyTrials, copy);
}

} // namespace

Ceilings ceilingsFor(const format::Program& program, int threads, const World& world) {
  if (const GpuPeaks* peaks = peaksFor(program))
    return {1e3 * (hasHalfProducts(program) ? peaks->halfRate : peaks->floatRate), peaks->bandwidth,
            std::string(peaks->name)};
  Ceilings ceilings = {.usesBf16 = usesBf16(program)};
  world.together([&] {
    Race race(threads);
    ceilings.bf16Gflops = measureGflops(race, threads, widestBf16());
    ceilings.gflops =
        ceilings.usesBf16 ? ceilings.bf16Gflops : measureGflops(race, threads, widestF32());
    ceilings.gigabytesPerSecond = measureCopy(race, threads, world.neighbours().count);
  });
  return ceilings;
}

Cluster withThisCpusRate(Cluster cluster, const format::Program& program, int threads) {
  // The share of its peak that a matmul reaches.
  constexpr double kShare = 0.8;
  if (peaksFor(program) || cluster.floatRate > 0)
    return cluster;
  const Arithmetic arithmetic = usesBf16(program) && widestBf16() ? widestBf16() : widestF32();
  const int64_t start = nowInNanoseconds();
  const auto flops = static_cast<double>(arithmetic());
  const double gflops = flops / static_cast<double>(nowInNanoseconds() - start);
  cluster.floatRate = kShare * threads * gflops / 1e3;
  return cluster;
}

} // namespace ingot
