// Runs sharded modules beside the plain one in the interpreter, which takes no process and no
// kernel.

#include "frontend/driver/sharding.h"
#include "frontend/graph/to_module.h"
#include "ir/interpreter/interpreter.h"
#include "ir/memory_space.h"
#include "passes/pipeline.h"
#include "tests/support/tolerance.h"

#include <gtest/gtest.h>
#include <ingot/ingot.h>

namespace ingot::passes {
namespace {

constexpr int kMicroBatches = 6;
constexpr int kSteps = 3;
constexpr int kVocabulary = 11;

/// Scales each step by the norm of its weight, which no shard can know by itself.
Tensor trustRatio(Update& update) {
  const Tensor velocity = update.state("velocity");
  const Tensor next = 0.5 * velocity + update.gradient;
  update.assign(velocity, next);
  return update.weight - update.rate * sqrt(sum(square(update.weight)) + 1) * next;
}

Graph modelWith(const Optimizer& optimizer) {
  const models::GptConfig config = {
      .layers = 1, .heads = 2, .width = 6, .vocab = kVocabulary, .seq = 3, .dropout = 0.2};
  Graph g;
  const Tensor logits = models::gpt(g.root(), g.input("ids", i32, {1, 3}), config);
  const Tensor table = g.parameter("tokens/weight");
  const Tensor average = g.root().state("average", table);
  g.freeze("block/0/mlp/up");
  const Step step = g.minimize(crossEntropy(logits, g.input("labels", i32, {1, 3})), optimizer);
  step.assign(average, 0.5 * (average + step.updated(table)));
  step.assign(g.root().state("mean_logit", g.root().full({}, 0)), mean(logits));
  return g;
}

ir::NamedArrays microBatch(int number) {
  ir::NamedArrays inputs = {{"ids", ir::Array({1, 3})}, {"labels", ir::Array({1, 3})}};
  for (int i = 0; i < 3; ++i) {
    inputs["ids"].elements[i] = (number * 7 + i * 3) % kVocabulary;
    inputs["labels"].elements[i] = (number + i) % 4 == 0 ? kIgnoredLabel : (number + i) % 5;
  }
  return inputs;
}

void expectOnlyTransfersToCross(mlir::ModuleOp module) {
  for (ir::Function entry : module.getOps<ir::Function>()) {
    for (mlir::Operation& op : entry.front()) {
      for (const mlir::Value operand : op.getOperands())
        EXPECT_EQ(ir::placeOf(operand) != ir::placeOf(&op), mlir::isa<ir::TransferOp>(op));
      EXPECT_FALSE(mlir::isa<ir::Collective>(op) && ir::placeOf(&op) == ir::Place::host);
    }
  }
}

/// Each step's loss, norm and user's state, which the data ranks must agree on. With `offload`,
/// even an empty one, the module is a GPU's.
std::vector<double> train(const Graph& graph, DType precision, const Sharding& sharding,
                          const std::optional<Offload>& offload = {}) {
  detail::GraphRecord& record = *detail::Access::record(graph);
  const mlir::OwningOpRef<mlir::ModuleOp> module = detail::exportModule(record);
  ir::kOptions.set(*module, ir::kOptions.of(*module)
                                .withPrecision(ir::elementType(record.context, precision))
                                .withDevice(offload ? ir::Device::cuda : ir::Device::cpu));
  if (offload)
    ir::kOffload.set(*module, offload->optimizer, offload->gradients, offload->parameters,
                     offload->activations);
  detail::storeSharding(*module, sharding);
  if (mlir::failed(runPipeline(*module)))
    throw std::runtime_error("the pipeline failed");
  expectOnlyTransfersToCross(*module);
  EXPECT_EQ(ir::kHostStateBytes.of(*module).getInt() > 0,
            offload && (offload->optimizer || offload->gradients || offload->parameters));
  const ir::RankGroup data = ir::meshOf(*module).group(ir::kDataAxes);

  const ir::Symbols symbols(*module);
  std::vector ranks(sharding.ranks, ir::Interpreter(*module));
  auto run = [&](ir::Function entry, int step, int round) {
    std::vector<ir::NamedArrays> inputs;
    for (auto [number, rank] : llvm::enumerate(ranks)) {
      const int own = round < 0 ? 0 : static_cast<int>(round * data.size + data.positionOf(number));
      rank.state.at(ir::kRandomStream.str()).elements = {1, 0, 1.0 * step, 1.0 * own};
      rank.state.at(ir::kMicroBatch.str()).elements = {1.0 * round};
      rank.state.at(ir::kMicroBatches.str()).elements = {kMicroBatches};
      inputs.push_back(microBatch(step * kMicroBatches + own));
    }
    ir::Interpreter::runTogether(ranks, entry, inputs);
  };

  run(symbols.entry(ir::Phase::initialize), 0, -1);
  std::vector<double> seen;
  for (int step = 0; step < kSteps; ++step) {
    for (const ir::Phase phase : {ir::Phase::count, ir::Phase::accumulate})
      for (int round = 0; round < kMicroBatches / data.size; ++round)
        run(symbols.entry("train", phase), step, round);
    run(symbols.entry("train", ir::Phase::apply), step, -1);
    for (const char* name :
         {"$train/report/loss", "$train/report/grad_norm", "average", "mean_logit"}) {
      EXPECT_EQ(ranks.front().state.at(name).elements,
                ranks[data.member(0, data.size - 1)].state.at(name).elements);
      llvm::append_range(seen, ranks.front().state.at(name).elements);
    }
  }
  return seen;
}

TEST(DataParallel, EveryStageOfZeroGivesTheBitsOfOneRank) {
  const Graph graph = modelWith(AdamW{.rate = 0.1, .clip = 0.5});
  const std::vector<double> alone = train(graph, bf16, {});
  for (int zero = 0; zero <= 3; ++zero)
    EXPECT_EQ(train(graph, bf16, {.ranks = 2 + zero % 2, .zero = zero, .bucketBytes = 256}), alone)
        << "stage " << zero;
}

TEST(DataParallel, AnOptimizerMayLookAcrossElements) {
  const Graph graph = modelWith({.rule = trustRatio, .rate = 0.1});
  const std::vector<double> alone = train(graph, f32, {});
  for (const int zero : {1, 3})
    EXPECT_EQ(train(graph, f32, {.ranks = 3, .zero = zero}), alone) << "stage " << zero;
}

TEST(DataParallel, TheNativeReductionDiffersOnlyByRounding) {
  const Graph graph = modelWith(SGD{.rate = 0.1, .momentum = 0.5, .clip = 0.5});
  const std::vector<double> alone = train(graph, f32, {});
  for (int zero = 0; zero <= 3; ++zero) {
    const std::vector<double> shared =
        train(graph, f32, {.ranks = 3, .zero = zero, .reduction = Reduction::native});
    EXPECT_LE(test::relativeError(shared, alone, 1),
              kSteps * kMicroBatches * test::unitRoundoff(f32))
        << "stage " << zero;
  }
}

TEST(DataParallel, OffloadChangesNoBitUnderAnyLayout) {
  const std::array graphs = {modelWith(AdamW{.rate = 0.1, .clip = 0.5}),
                             modelWith({.rule = trustRatio, .rate = 0.1})};
  const std::pair<Sharding, Offload> cases[] = {
      {{.ranks = 3}, {.gradients = true}},
      {{.ranks = 2, .zero = 1, .reduction = Reduction::native},
       {.gradients = true, .parameters = true}},
      {{.ranks = 3, .zero = 2}, {.optimizer = true}},
      {{.ranks = 2, .zero = 3, .reduction = Reduction::native},
       {.optimizer = true, .parameters = true}},
      {{.ranks = 4, .zero = 1, .tensorParallel = 2}, {.optimizer = true, .gradients = true}},
      {{.ranks = 4, .zero = 3, .tensorParallel = 2}, {true, true, true, true}}};
  for (const auto& [index, item] : llvm::enumerate(cases)) {
    const auto& [sharding, offload] = item;
    const Graph& graph = graphs.at(index % 2);
    EXPECT_EQ(train(graph, bf16, sharding, offload), train(graph, bf16, sharding, Offload()))
        << index;
  }
}

} // namespace
} // namespace ingot::passes
