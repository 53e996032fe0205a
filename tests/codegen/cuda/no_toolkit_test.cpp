#include <gmock/gmock.h>
#include <ingot/ingot.h>

namespace ingot::test {
namespace {

TEST(WithoutCudaToolkit, CompilingForAGpuIsRefusedByName) {
  Graph graph;
  graph.output("y", graph.input("x", f32, {4}) + 1);
  for (const char* arch : {"", "sm_90"})
    EXPECT_THAT([&] { compile(graph, {.device = DeviceKind::cuda, .arch = arch}); },
                ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("has no CUDA")));
}

} // namespace
} // namespace ingot::test
