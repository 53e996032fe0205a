// What the compiler makes of fp8 for a GPU. Nothing here runs.

#include "tests/codegen/cuda/reports.h"
#include "tests/support/expectations.h"

#include <ingot/models/llama.h>

namespace ingot::test {
namespace {

Program llamaInFp8(const char* preset, const std::string& arch) {
  models::LlamaConfig config = models::llamaPreset(preset);
  // All layers share their kernels.
  config.layers = 2;
  Graph graph;
  const Shape shape = {config.batch, config.seq};
  const Tensor logits = models::llama(graph.root(), graph.input("ids", i32, shape), config).logits;
  graph.minimize(crossEntropy(logits, graph.input("labels", i32, shape)), AdamW{.clip = 1});
  return compile(graph, onGpu({.precision = fp8, .arch = arch}));
}

/// Each linear layer has one forward product and two backward ones, all in cuBLASLt's layout.
void expectLibraryProducts(const Program& program) {
  const format::Program& contents = contentsOf(program);
  int forward = 0;
  int backward = 0;
  for (const format::Command* command :
       *contents.entries()->Get(contents.steps()->Get(0)->accumulate())->commands()) {
    const format::Gemm* gemm = command->action_as_Gemm();
    if (!gemm || !gemm->lhs_scale())
      continue;
    EXPECT_EQ(gemm->lhs()->column_stride(), 1);
    EXPECT_EQ(gemm->rhs()->row_stride(), 1);
    EXPECT_EQ(gemm->rhs()->element(), format::Element::E4M3);
    ++(gemm->lhs()->element() == format::Element::E4M3 ? forward : backward);
  }
  const auto layers = std::ranges::count_if(program.parameters(), [](const TensorInfo& weight) {
    return weight.name.starts_with("block/") && weight.shape.size() == 2;
  });
  EXPECT_GT(layers, 0);
  EXPECT_EQ(forward, layers);
  EXPECT_EQ(backward, 2 * layers);
}

using Setting = std::tuple<const char*, const char*>;
using Fp8Llama = testing::TestWithParam<Setting>;

TEST_P(Fp8Llama, CompilesWithoutSpillsToProductsOfTheLibrary) {
  const auto [preset, arch] = GetParam();
  const Program program = llamaInFp8(preset, arch);
  expectKernelsFit(program, arch);
  expectLibraryProducts(program);
}

std::string nameOf(const testing::TestParamInfo<Setting>& info) { return std::get<1>(info.param); }

INSTANTIATE_TEST_SUITE_P(Of8B, Fp8Llama, testing::Values(Setting("llama-8b", "sm_90a")), nameOf);
INSTANTIATE_TEST_SUITE_P(LongOf8B, Fp8Llama,
                         testing::Combine(testing::Values("llama-8b"),
                                          testing::Values("sm_89", "sm_90", "sm_100", "sm_103",
                                                          "sm_110", "sm_120", "sm_121")),
                         nameOf);

TEST(Fp8Plan, AnOlderGpuIsRefusedByName) {
  EXPECT_TRUE(mentions(errorOf([] { llamaInFp8("llama-tiny", "sm_86"); }),
                       {"fp8 needs a GPU of sm_89 or later, not sm_86"}));
}

} // namespace
} // namespace ingot::test
