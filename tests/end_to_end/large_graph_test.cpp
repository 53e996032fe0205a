// Chains, which are as deep as graphs of so many ops can be.

#include "tests/support/probe.h"

#include <pthread.h>

#include <ctime>

namespace ingot::test {
namespace {

void onASmallStack(void (*work)()) {
  constexpr size_t kStackBytes = 2_MiB;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  const auto start = [](void* function) -> void* {
    EXPECT_NO_THROW((*static_cast<void (**)()>(function))());
    return nullptr;
  };
  pthread_t thread = {};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, static_cast<void*>(&work)), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

/// Each link maps ones to ones, but for adding `rise`, and has a derivative of 1.
void trainChain(int links, int rise, const std::function<Tensor(Tensor y, Tensor x)>& link) {
  Graph g;
  const Tensor x = g.input("x", f32, {2, 4});
  Tensor y = x * g.root().parameter("w", {2, 4}, init::ones());
  for (int i = 0; i < links; ++i)
    y = link(y, x);
  g.minimize(sum(y), SGD{.rate = 0.5});
  Trainer trainer(compile(g, {.cache = false}));
  const Values ones(8, 1);
  EXPECT_EQ(trainer.step({{"x", ones}}).loss, 8 * (links * rise + 1));
  EXPECT_EQ(trainer.get("w"), Values(8, 0.5));
}

TEST(LongGraph, OfAHundredThousandOpsCompilesOnASmallStack) {
  onASmallStack([] { trainChain(50000, 1, [](Tensor y, Tensor x) { return y * x + 1; }); });
}

TEST(LongGraph, OfThousandsOfViewsCompilesOnASmallStack) {
  onASmallStack([] {
    trainChain(3000, 0, [](Tensor y, Tensor) { return reshape(transpose(y, 0, 1), {2, 4}); });
  });
}

/// Every other column of a weight, each as a slice of its own.
void trainSlices(int count) {
  Graph g;
  const Tensor w = g.root().parameter("w", {2 * count}, init::ones());
  const Tensor x = g.input("x", f32, {1});
  std::vector<Tensor> slices;
  Values expected(2 * count, 1);
  for (int i = 0; i < 2 * count; i += 2) {
    slices.push_back(slice(w, 0, i, i + 1) * x);
    expected[i] = -0.5;
  }
  g.minimize(sum(concat(slices, 0)), SGD{.rate = 0.5});
  Trainer trainer(compile(g, {.cache = false}));
  EXPECT_EQ(trainer.step({{"x", Values{3}}}).loss, 3 * count);
  EXPECT_EQ(trainer.get("w"), expected);
}

TEST(WideGraph, OfManySlicesGivesEachItsGradient) { trainSlices(100); }

/// The processor's time for ten times the size, over that for the size. Work that grows as the
/// square brings this towards 100.
double growthOf(int size, const std::function<void(int)>& work) {
  const auto timeOf = [&](int count) {
    const std::clock_t start = std::clock();
    work(count);
    return static_cast<double>(std::clock() - start);
  };
  const double small = timeOf(size);
  return timeOf(10 * size) / small;
}

TEST(LongGraph, OfTenTimesTheViewsTakesAtMostTwelveTimesAsLong) {
  EXPECT_LE(growthOf(1000, trainSlices), 12);
  const auto turn = [](Tensor y, Tensor) { return reshape(transpose(y, 0, 1), {2, 4}); };
  EXPECT_LE(growthOf(1000, [&](int links) { trainChain(links, 0, turn); }), 12);
}

} // namespace
} // namespace ingot::test
