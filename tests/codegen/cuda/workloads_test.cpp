// What the compiler makes of real models for a GPU. Nothing here runs.

#include "ir/module.h"
#include "tests/codegen/cuda/floor.h"
#include "tests/codegen/cuda/programs.h"
#include "tests/codegen/cuda/reports.h"

#include <gmock/gmock.h>
#include <ingot/models/zoo.h>
#include <mlir/Parser/Parser.h>

#include <fstream>
#include <sstream>

namespace ingot::test {
namespace {

using ::testing::Combine;
using ::testing::Values;

models::GptConfig workload(const std::string& name) {
  if (!name.starts_with("gpt2"))
    return models::gptPreset(name);
  models::GptConfig config = models::gptPreset("gpt2");
  if (name == "gpt2-short") {
    config.seq = 64;
    config.batch = 4;
  }
  return config;
}

using Setting = std::tuple<const char*, const char*, DType>;

std::string nameOf(const ::testing::TestParamInfo<Setting>& info) {
  const auto [model, arch, precision] = info.param;
  std::string name = fmt::format("{}_{}_{}", model, arch, toString(precision));
  std::ranges::replace(name, '-', '_');
  return name;
}

class CudaWorkload : public ::testing::TestWithParam<Setting> {};

TEST_P(CudaWorkload, CompilesWithoutSpillsAndWithinSharedMemory) {
  const auto [model, arch, precision] = GetParam();
  expectKernelsFit(
      compile(gptTraining(workload(model)), onGpu({.precision = precision, .arch = arch})), arch);
}

const auto kWorkloads = Values("gpt-tiny", "gpt-baby", "gpt2-short", "gpt2-long", "layer-126m");
INSTANTIATE_TEST_SUITE_P(Common, CudaWorkload,
                         Combine(kWorkloads, Values("sm_80", "sm_90a"), Values(bf16)), nameOf);
INSTANTIATE_TEST_SUITE_P(LongArchitectures, CudaWorkload,
                         Combine(kWorkloads, Values("sm_89", "sm_90", "sm_100", "sm_120"),
                                 Values(bf16)),
                         nameOf);
INSTANTIATE_TEST_SUITE_P(LongPrecisions, CudaWorkload,
                         Combine(kWorkloads, Values("sm_80", "sm_90a"), Values(f32, f16)), nameOf);

/// A preset of the zoo, its batch and its sequence length, and an architecture.
using Training = std::tuple<std::tuple<const char*, int, int>, const char*>;

class CudaTraining : public ::testing::TestWithParam<Training> {};

TEST_P(CudaTraining, CompilesWithoutSpillsAndWithinSharedMemory) {
  const auto [size, arch] = GetParam();
  const auto [preset, batch, seq] = size;
  models::ZooModel model(preset);
  model.set("batch", std::to_string(batch));
  model.set("seq", std::to_string(seq));
  model.set("layers", "3"); // Further layers have the same kernels.
  for (const bool documents : {false, true}) {
    SCOPED_TRACE(documents ? "with documents" : "without documents");
    Graph graph;
    graph.minimize(model.declare(graph, {.documents = documents}).loss, AdamW{.clip = 1});
    expectKernelsFit(compile(graph, onGpu({.precision = bf16, .arch = arch})), arch);
  }
}

INSTANTIATE_TEST_SUITE_P(LongArchitectures, CudaTraining,
                         Combine(Values(std::tuple("gpt2", 16, 1024),
                                        std::tuple("llama-8b", 2, 8192)),
                                 Values("sm_80", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_120")),
                         [](const ::testing::TestParamInfo<Training>& info) {
                           const std::string preset = std::get<0>(std::get<0>(info.param));
                           return preset.substr(0, preset.find('-')) + "_" +
                                  std::get<1>(info.param);
                         });

/// One mixture of Qwen3-30B-A3B's, and one of sizes that nothing divides.
void expectGroupedProductsToFit(const std::string& arch, DType precision) {
  Graph g;
  const auto mixture = [&](const char* name, const Shape& shape, int64_t hidden, int64_t experts) {
    const Expert expert = [&](const Scope& s, const Tensor& x) { return nn::swiGlu(s, x, hidden); };
    const Tensor x = nn::rmsNorm(g.root() / name / "norm", g.input(name, f32, shape));
    return sum(square(
        nn::moe(g.root() / name, x, expert, {.experts = experts, .topK = 8, .dropless = true})
            .output));
  };
  g.minimize(mixture("large", {8192, 2048}, 768, 128) + mixture("odd", {33, 101}, 67, 9), SGD{});
  const Program program = compile(g, onGpu({.precision = precision, .arch = arch}));
  expectKernelsFit(program, arch);
  int products = 0;
  for (const format::Kernel* kernel : *contentsOf(program).kernels()) {
    if (!kernel->name()->string_view().ends_with("_grouped"))
      continue;
    ++products;
    const std::string ptx = contentsOf(program).modules()->Get(kernel->module_())->ptx()->str();
    EXPECT_EQ(ptx.find("mma.sync") != std::string::npos, precision != f32) << kernel->name()->str();
  }
  EXPECT_GE(products, 12);
}

TEST(LongCudaExperts, GroupedProductsCompileWithoutSpills) {
  for (const char* arch : {"sm_80", "sm_90"})
    for (const DType precision : {bf16, f16, f32})
      expectGroupedProductsToFit(arch, precision);
}

bool onlyMovesData(ir::FusionOp fusion) {
  return llvm::all_of(fusion.getRegion().front(),
                      llvm::IsaPred<ir::View, ir::CastOp, ir::CopyOp, ir::YieldOp>);
}

void expectNoWastedTraffic(const Program& program, const models::GptConfig& config) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<ir::IngotDialect, mlir::func::FuncDialect>();
  const auto& bytecode = *contentsOf(program).ir();
  const auto module = mlir::parseSourceString<mlir::ModuleOp>(
      {reinterpret_cast<const char*>(bytecode.data()), bytecode.size()}, &context);
  ASSERT_TRUE(module);
  ir::Function entry = ir::Symbols(*module).entry("train", ir::Phase::accumulate);
  for (ir::FusionOp fusion : entry.getOps<ir::FusionOp>()) {
    SCOPED_TRACE(ir::Origin::of(fusion.getLoc()).path);
    if (onlyMovesData(fusion))
      EXPECT_TRUE(llvm::all_of(fusion.getOperands(),
                               [](mlir::Value x) { return x.getDefiningOp<ir::ReadOp>(); }));
    // One kernel turns a chunk of logits into its loss and its gradient.
    if (fusion.getKind() == ir::FusionKind::loop && !fusion.getSpace().empty())
      EXPECT_LT(fusion.getSpace().back(), config.vocab);
    for (mlir::Value result : fusion.getResults())
      EXPECT_NE(ir::countOf(result) % (config.heads * config.seq * config.seq * config.batch), 0);
  }
}

void expectAlignedProducts(const format::Entry& entry) {
  for (const format::Command* command : *entry.commands()) {
    if (const format::Gemm* gemm = command->action_as_Gemm()) {
      for (const format::Matrices* matrices : {gemm->lhs(), gemm->rhs(), gemm->result()}) {
        EXPECT_EQ(matrices->buffer()->offset() % 256, 0);
        EXPECT_EQ(std::max(matrices->row_stride(), matrices->column_stride()) % 64, 0);
      }
    }
  }
}

void expectNearTheFloor(const Plan& plan, const models::GptConfig& config) {
  const Floor floor = floorOf(config);
  const double ratio = static_cast<double>(plan.bytesMoved) / static_cast<double>(floor.bytes);
  fmt::print("batch {}: {} launches, floor {}; {} bytes, floor {} ({:.3f} times)\n", config.batch,
             plan.launches, floor.launches, plan.bytesMoved, floor.bytes, ratio);
  EXPECT_GE(ratio, 1);
  EXPECT_LE(ratio, 1.15);
  EXPECT_GE(plan.launches, floor.launches);
}

TEST(CudaPlan, Gpt2OnOneSequenceIsNearTheFloor) {
  const models::GptConfig config = models::gptPreset("gpt2");
  expectNearTheFloor(
      compile(gptTraining(config), onGpu({.precision = bf16, .arch = "sm_90"})).plan(), config);
}

TEST(CudaPlan, Gpt2TakesFewLaunchesAndMovesNothingNeedlessly) {
  models::GptConfig config = models::gptPreset("gpt2");
  config.batch = 16;
  const Program program = compile(gptTraining(config), onGpu({.precision = bf16, .arch = "sm_90"}));
  expectKernelsFit(program, "sm_90");
  expectNoWastedTraffic(program, config);
  expectNearTheFloor(program.plan(), config);
  EXPECT_LE(program.plan().bytesMoved, 45'500'000'000);
  EXPECT_LE(program.plan().launches, 340);

  const format::Step& step = *contentsOf(program).steps()->Get(0);
  const format::Entry& accumulate = *contentsOf(program).entries()->Get(step.accumulate());
  expectAlignedProducts(accumulate);
  // The embeddings, the loss and the rounding of the weights count too.
  EXPECT_LE(accumulate.commands()->size(), 26 * config.layers);
  EXPECT_LE(contentsOf(program).entries()->Get(step.apply())->commands()->size(), 30);

  uint64_t flops = 0;
  int products = 0;
  for (const format::Command* command : *accumulate.commands()) {
    flops += command->flops();
    products += command->action_as_Gemm() ? 1 : 0;
  }
  EXPECT_EQ(flops, accumulate.flops());
  // Three for each linear layer, and for each of the loss's two chunks.
  EXPECT_EQ(products, 3 * (4 * config.layers + 2));
}

TEST(CudaPlan, OnlyFarPositionsTakeWideIndices) {
  for (const auto& [rows, isWide] : {std::pair(1 << 14, false), std::pair(1 << 16, true)}) {
    Graph graph;
    graph.output("y", graph.input("x", f32, {rows, 1 << 16}) + graph.input("b", f32, {1 << 16}));
    const ScratchFolder folder;
    compile(graph, onGpu({.dumpIr = folder.path()}));
    std::stringstream source;
    source << std::ifstream(folder.path() / "k000_loop.cu").rdbuf();
    EXPECT_THAT(source.str(),
                ::testing::HasSubstr(isWide ? "using Index = long long;" : "using Index = int;"));
  }
}

TEST(CudaPlan, AnUnknownArchitectureIsRefusedWithTheKnownOnes) {
  Graph graph;
  graph.output("y", graph.input("x", f32, {4}) + 1);
  EXPECT_THAT([&] { compile(graph, onGpu({.arch = "sm_75"})); },
              ::testing::ThrowsMessage<InputError>(::testing::ContainsRegex("'sm_75'.*sm_80")));
}

} // namespace
} // namespace ingot::test
