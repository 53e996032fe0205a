// Measures what the machine can do at best on N threads: fp32 multiply-adds from registers, and a
// copy that misses every cache. Prints one JSON object. Build with -O2 -march=native.

#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <thread>
#include <vector>

namespace {

// Enough independent chains to cover the latency of every FMA unit, and few enough to stay in
// registers: AVX2 has 16 of those, AVX-512 and NEON 32.
#ifdef __AVX512F__
constexpr int kLanes = 16;
constexpr int kChains = 24;
#elif defined(__AVX__)
constexpr int kLanes = 8;
constexpr int kChains = 12;
#else
constexpr int kLanes = 4;
constexpr int kChains = 24;
#endif

constexpr int kIterations = 10'000'000;
constexpr std::size_t kCopyBytes = std::size_t{512} << 20; // over all threads
constexpr int kTrials = 15;

using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

// Without min_vector_width, LLVM may split 512-bit vectors in two on CPUs tuned to prefer 256.
[[clang::min_vector_width(kLanes * 32), gnu::noinline]] void multiplyAdd() {
  // Volatile operands and result keep the optimizer from folding or merging the chains.
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  const Vector addend = Vector{} + opaque;
  std::array<Vector, kChains> chains;
#pragma unroll
  for (Vector& chain : chains)
    chain = Vector{} + opaque;
  for (int i = 0; i < kIterations; ++i) {
#pragma unroll
    for (Vector& chain : chains)
      chain = __builtin_elementwise_fma(chain, factor, addend);
  }
#pragma unroll
  for (const Vector& chain : chains) {
    [[maybe_unused]] volatile Vector result = chain;
  }
}

// The shortest time in which all threads together finished `work(thread)`. Noise only adds time,
// so the best trial is the ceiling.
template <typename Work> double bestSeconds(int threads, Work work) {
  using Clock = std::chrono::steady_clock;
  std::vector<Clock::time_point> marks;
  marks.reserve(kTrials + 1);
  std::barrier together(threads, [&]() noexcept { marks.push_back(Clock::now()); });
  {
    std::vector<std::jthread> workers;
    workers.reserve(threads);
    for (int thread = 0; thread < threads; ++thread)
      workers.emplace_back([&, thread] {
        together.arrive_and_wait();
        for (int trial = 0; trial < kTrials; ++trial) {
          work(thread);
          together.arrive_and_wait();
        }
      });
  }
  double best = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < kTrials; ++trial)
    best = std::min(best, std::chrono::duration<double>(marks[trial + 1] - marks[trial]).count());
  return best;
}

double fmaGflops(int threads) {
  const double flops = 2.0 * kLanes * kChains * kIterations * threads;
  return flops / bestSeconds(threads, [](int) { multiplyAdd(); }) / 1e9;
}

// Counts the bytes read and the bytes written, as STREAM does.
double copyGigabytesPerSecond(int threads) {
  const std::vector<char> source(kCopyBytes, 1);
  std::vector<char> target(kCopyBytes);
  const std::size_t share = kCopyBytes / threads;
  const double seconds = bestSeconds(threads, [&](int thread) {
    std::memcpy(&target[thread * share], &source[thread * share], share);
  });
  return 2.0 * share * threads / seconds / 1e9;
}

} // namespace

int main(int argc, char** argv) {
  const int threads = argc == 2 ? std::strtol(argv[1], nullptr, 10) : 0;
  if (threads < 1) {
    std::fputs("usage: ceiling THREADS\n", stderr);
    return 2;
  }
  std::printf("{\"vector_bits\": %d, \"fma_gflops\": %.1f, \"copy_gb_per_s\": %.1f}\n", kLanes * 32,
              fmaGflops(threads), copyGigabytesPerSecond(threads));
}
