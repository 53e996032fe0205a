// Memory is known before the run: the plan's bytes are allocated once, and nothing after that.
#include "tests/support/probe.h"

#include <atomic>
#include <fstream>

namespace {
/// Calls of the C allocator, which `new` also ends in, on any thread.
std::atomic<int64_t> allocations;
} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the C library's names.
extern "C" {
#if __has_feature(address_sanitizer)
void __sanitizer_malloc_hook(const volatile void*, size_t) { ++allocations; }
#else
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t nmemb, size_t size);
void* __libc_realloc(void* ptr, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(size_t nmemb, size_t size) noexcept {
  return ++allocations, __libc_calloc(nmemb, size);
}
void* realloc(void* ptr, size_t size) noexcept { return ++allocations, __libc_realloc(ptr, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return ++allocations, __libc_memalign(alignment, size);
}
#endif
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace ingot::test {
namespace {

constexpr models::GptConfig kConfig{
    .layers = 2, .heads = 4, .width = 256, .vocab = 2000, .seq = 128, .batch = 4, .dropout = 0.1};

Graph gptGraph() {
  Graph g;
  const Shape shape{kConfig.batch, kConfig.seq};
  const Tensor logits = models::gpt(g.root(), g.input("ids", i32, shape), kConfig);
  g.minimize(crossEntropy(logits, g.input("labels", i32, shape)), AdamW{.clip = 1});
  return g;
}

const Ids kTokens = randomIds(kConfig.batch * kConfig.seq, kConfig.vocab, 1);
const Batch kBatch{{"ids", kTokens}, {"labels", kTokens}};

/// The process's private writable memory, heap included, as the operating system counts it.
int64_t mappedBytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmData:") {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

TEST(Memory, ThePlanStatesWhatATrainerAllocatesAndTheOperatingSystemAgrees) {
  const Program program = compile(gptGraph());
  for (const int threads : {1, 2, 3}) {
    const Plan plan = program.plan({.threads = threads});
    EXPECT_EQ(Trainer(program, {.threads = threads}).allocatedBytes(), plan.peakBytes);
    EXPECT_EQ(plan.stateBytes + plan.activationBytes, plan.peakBytes);
    // Weights, gradients and two moments.
    EXPECT_GE(plan.stateBytes, 4 * plan.parameters * sizeof(float));
  }

  if (__has_feature(address_sanitizer))
    GTEST_SKIP() << "the sanitizer's allocator maps memory of its own";
  const auto planned = static_cast<int64_t>(program.plan({.threads = 1}).peakBytes);
  // The command lists, the loaded kernels' data and the rounding to pages.
  constexpr int64_t kBookkeeping = 512_KiB;
  ASSERT_GT(planned, 50 * kBookkeeping);

  const int64_t before = mappedBytes();
  Trainer trainer(program, {.threads = 1});
  const int64_t loaded = mappedBytes();
  EXPECT_NEAR(loaded - before, planned, kBookkeeping);
  for (int step = 0; step < 2; ++step)
    trainer.step(kBatch);
  EXPECT_EQ(mappedBytes(), loaded);
}

TEST(Memory, NoStepAllocatesNotEvenTheFirst) {
  const Program program = compile(gptGraph(), {.precision = f16});
  const std::vector<Batch> microBatches(2, kBatch);
  const int64_t beforeLoading = allocations;
  Trainer trainer(program, {.threads = 3, .schedule = cosineSchedule({.warmup = 1, .steps = 9})});
  const int64_t beforeSteps = allocations;
  ASSERT_GT(beforeSteps, beforeLoading) << "allocations are not being counted";

  trainer.step(kBatch);
  trainer.accumulate(microBatches);
  trainer.step(kBatch);
  EXPECT_EQ(allocations, beforeSteps);
}

TEST(Memory, ABudgetIsMetOrRefusedWithTheSmallestThatWorks) {
  Graph g;
  g.minimize(sum(nn::linear(g.root(), g.input("x", f32, {64, 512}), 512)), AdamW{});
  const uint64_t peak = compile(g).plan({.threads = 2}).peakBytes;
  EXPECT_LE(compile(g, {.memoryBudget = peak, .threads = 2}).plan({.threads = 2}).peakBytes, peak);
  EXPECT_TRUE(mentions(errorOf([&] { compile(g, {.memoryBudget = 1_MiB, .threads = 2}); }),
                       {"budget", std::to_string(peak)}));
}

TEST(Memory, NeitherAttentionScoresNorLogitsAreEverStoredWhole) {
  // Either would take 1 GiB: 16384 queries by as many keys, or as many tokens by as many classes.
  constexpr int64_t kLength = 16384;
  Graph g;
  const Tensor x = g.root().parameter("x", {1, kLength, 1, 16}, init::ones());
  const Tensor y = attention(g.root() / "attn", x, x, x, {.causal = true, .dropout = 0.1});
  const Tensor logits = nn::linear(g.root() / "head", reshape(y, {kLength, 16}), kLength);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {kLength})), SGD{});
  EXPECT_LT(compile(g).plan({.threads = 2}).peakBytes, 1_GiB / 4);
}

} // namespace
} // namespace ingot::test
