#include "tests/support/probe.h"

#include <pthread.h>

namespace ingot::test {
namespace {

/// One chain, which is as deep as a graph of so many ops can be.
TEST(LongGraph, OfAHundredThousandOpsCompilesOnASmallStack) {
  constexpr int kLinks = 50000;
  const auto trainChain = [](void*) -> void* {
    Graph g;
    const Tensor x = g.input("x", f32, {8});
    Tensor y = g.root().parameter("w", {8}, init::ones());
    for (int link = 0; link < kLinks; ++link)
      y = y * x + 1;
    g.minimize(sum(y), SGD{.rate = 0.5});
    Trainer trainer(compile(g, {.cache = false}));
    const Values ones(8, 1);
    EXPECT_EQ(trainer.step({{"x", ones}}).loss, 8 * (kLinks + 1));
    EXPECT_EQ(trainer.get("w"), Values(8, 0.5));
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 2_MiB);
  pthread_t thread = {};
  ASSERT_EQ(pthread_create(&thread, &attributes, trainChain, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

} // namespace
} // namespace ingot::test
