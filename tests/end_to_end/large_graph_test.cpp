// Chains, which are as deep as graphs of so many ops can be.

#include "tests/support/probe.h"

#include <pthread.h>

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

} // namespace
} // namespace ingot::test
