// What the passes round, held against the table in docs/precision.md; and that check against
// planted faults.

#include "frontend/driver/errors.h"
#include "frontend/graph/to_module.h"
#include "passes/debug/wrong_rounding.h"
#include "passes/passes.h"
#include "passes/pipeline.h"
#include "tests/conformance/random_graph.h"
#include "tests/conformance/small_zoo.h"

namespace ingot::test {
namespace {

using Plant = std::function<void(ir::Function entry)>;

/// A graph's module before and after the passes that decide what rounds.
class Stages {
public:
  Stages(const Graph& graph, DType precision, bool fp32Residuals = false) {
    detail::GraphRecord& record = *detail::Access::record(graph);
    const mlir::OwningOpRef<mlir::ModuleOp> module = detail::exportModule(record);
    ir::kOptions.set(*module, ir::kOptions.of(*module)
                                  .withPrecision(ir::elementType(record.context, precision))
                                  .withFp32Residuals(fp32Residuals)
                                  .withLossScaling(precision == f16));
    mlir::OwningOpRef<mlir::ModuleOp> latest;
    const auto observe = [&](llvm::StringRef pass, mlir::ModuleOp after) {
      if (pass == "mark-residuals" || pass == "precision")
        stages_[pass.str()] = {std::move(latest), after.clone()};
      latest = after.clone();
    };
    EXPECT_TRUE(mlir::succeeded(passes::runPipeline(*module, observe)));
  }

  /// What the check says of a pass, once `plant` has changed the training step that it left.
  std::string errorOf(const std::string& pass, const Plant& plant = {},
                      ir::Phase phase = ir::Phase::accumulate) const {
    const auto& [before, original] = stages_.at(pass);
    const mlir::OwningOpRef<mlir::ModuleOp> after = original.get().clone();
    if (plant)
      plant(ir::Symbols(*after).entry("train", phase));
    const detail::Errors errors(*after.get().getContext());
    const bool failed = mlir::failed(passes::checkAgainstPrecisionTable(pass, *before, *after));
    const std::string error = test::errorOf<Error>([&] { errors.throwIfAny<Error>(); });
    EXPECT_EQ(failed, !error.empty());
    return error;
  }

  std::string errors() const { return errorOf("mark-residuals") + errorOf("precision"); }

  int64_t residualSums() const {
    const auto boundaries = [](mlir::ModuleOp module) {
      ir::Function entry = ir::Symbols(module).entry("train", ir::Phase::accumulate);
      return llvm::range_size(entry.getOps<ir::BoundaryOp>());
    };
    const auto& [before, after] = stages_.at("mark-residuals");
    return static_cast<int64_t>(boundaries(*after) - boundaries(*before));
  }

private:
  std::map<std::string, std::array<mlir::OwningOpRef<mlir::ModuleOp>, 2>> stages_;
};

Graph trainingOf(const models::ZooModel& model) {
  Graph graph;
  const models::Task task = model.declare(graph);
  graph.output("first", task.output);
  graph.minimize(task.loss, AdamW{.clip = 1});
  return graph;
}

class RoundingOfModel : public testing::TestWithParam<std::string_view> {};

TEST_P(RoundingOfModel, FollowsTheTable) {
  // Counted in the models' sources, for at most two layers. A shortcut with a convolution is none.
  // Gemma's stay in fp32.
  const std::map<std::string_view, int64_t> residualSums = {
      {"albert-tiny", 4},   {"bert-tiny", 4},   {"dlrm-tiny", 0},     {"gpt-tiny", 4},
      {"internlm-tiny", 4}, {"llama-tiny", 4},  {"lstm-tiny", 0},     {"moe-tiny", 4},
      {"nfnet-tiny", 1},    {"resnet-tiny", 1}, {"t5-tiny", 10},      {"unet-tiny", 4},
      {"vae-tiny", 0},      {"vit-tiny", 4},    {"wav2vec2-tiny", 5}, {"mistral-tiny", 4},
      {"mixtral-tiny", 4},  {"qwen3-tiny", 4},  {"phi3-tiny", 4},     {"gemma2-tiny", 0},
      {"gemma3-tiny", 0}};
  const Graph graph = trainingOf(smallModel(GetParam()));
  const Stages stages(graph, f16);
  EXPECT_EQ(stages.errors(), "");
  EXPECT_EQ(stages.residualSums(), residualSums.at(GetParam()));
  EXPECT_EQ(Stages(graph, bf16, /*fp32Residuals=*/true).errors(), "");
}

INSTANTIATE_TEST_SUITE_P(Zoo, RoundingOfModel, testing::ValuesIn(smallPresets()), nameOfPreset);

TEST(Rounding, Gpt2HasTwoResidualSumsInEachOfItsTwelveLayers) {
  const Graph graph = trainingOf(models::ZooModel("gpt2"));
  EXPECT_EQ(Stages(graph, bf16).residualSums(), 24);
}

void checkRandomGraphs(int first, int end) {
  for (int seed = first; seed < end; ++seed) {
    Experiment experiment(seed);
    growRandomGraph(experiment, 24, /*smooth=*/seed % 3 == 0, /*images=*/seed % 5 == 0);
    const DType precision = seed % 2 == 0 ? bf16 : f16;
    EXPECT_EQ(Stages(experiment.graph(), precision, seed % 7 == 0).errors(), "") << seed;
  }
}

TEST(Rounding, OfRandomGraphsFollowsTheTable) { checkRandomGraphs(0, 128); }
TEST(LongRounding, OfRandomGraphsFollowsTheTable) { checkRandomGraphs(128, 1500); }

TEST(Rounding, WhatLayersShareIsNoResidualStream) {
  Graph g;
  const Shape shape = {2, 4, 4};
  const Tensor mask = g.input("mask", f32, shape);
  const Tensor padding = (g.input("padding", f32, {2, 1, 4}) - 1) * 1e4;
  const Tensor positions = g.root().parameter("positions", shape, init::zeros());
  const Tensor bias = nn::linear(g.root() / "bias", positions, 4);
  Tensor x = g.input("x", f32, shape);
  for (int layer = 0; layer < 3; ++layer) {
    const Tensor scores = matmul(x + positions, transpose(x)) + mask + padding + bias;
    x += matmul(softmax(scores), x);
  }
  g.minimize(mean(x), SGD{});
  const Stages stages(g, bf16);
  EXPECT_EQ(stages.errors(), "");
  EXPECT_EQ(stages.residualSums(), 3);
}

/// Each op of interest has a line of its own.
class PlantedFault : public testing::Test {
protected:
  static constexpr int kFirstLine = __LINE__ + 4;
  enum Line : uint8_t { up = 1, activation, down, residual, shifted, logarithm, region, loss };
  static Graph graph() {
    Graph g;
    const Tensor x = g.input("x", f32, {4, 8}) * g.root().parameter("gain", {8}, init::ones());
    const Tensor wide = nn::linear(g.root() / "up", x, 8, {.bias = false});
    const Tensor p = exp(wide);
    const Tensor branch = nn::linear(g.root() / "down", p, 8, {.bias = false});
    const Tensor stream = x + branch;
    const Tensor moved = stream + 1e-5;
    const Tensor y = moved * log(p);
    const Tensor z = fp32([&] { return sin(nn::linear(g.root() / "region", y, 8)); });
    g.minimize(mean(square(z)), AdamW{});
    return g;
  }

  static std::string at(Line line) {
    return fmt::format("rounding_test.cpp:{}: error", kFirstLine + line);
  }

  template <class Op> static Op opAt(ir::Function entry, Line line, bool backward = false) {
    for (Op op : entry.getOps<Op>())
      if (std::cmp_equal(ir::Origin::of(op.getLoc()).line, kFirstLine + line) &&
          op->hasAttr(ir::kBackward) == backward)
        return op;
    throw std::logic_error("no such op");
  }

  static void round(mlir::OpOperand& use, mlir::Type half = {}) {
    ir::Builder b = ir::Builder::before(use.getOwner());
    use.set(b.cast(b.cast(use.get(), half ? half : b.getF16Type()), b.getF32Type()));
  }

  /// Undoes the cast to 16 bits and back by which `use` gets its value.
  static void unround(mlir::OpOperand& use) {
    use.set(use.get().getDefiningOp<ir::CastOp>().getX().getDefiningOp<ir::CastOp>().getX());
  }

  std::string errorWith(const Plant& plant) const { return stages.errorOf("precision", plant); }

  const Graph model = graph();
  const Stages stages{model, f16};
};

TEST_F(PlantedFault, NoneIsFoundWithoutOne) { EXPECT_EQ(stages.errors(), ""); }

TEST_F(PlantedFault, ASumWithAConstantIsMarked) {
  const auto mark = [](ir::Function entry) {
    auto sum = opAt<ir::AddOp>(entry, shifted);
    auto boundary = ir::Builder::after(sum).make<ir::BoundaryOp>(sum);
    sum.getResult().replaceAllUsesExcept(boundary, boundary);
  };
  EXPECT_TRUE(mentions(stages.errorOf("mark-residuals", mark),
                       {at(shifted), "rounds ingot.add as a residual sum", "is a constant"}));
}

TEST_F(PlantedFault, AResidualSumIsMissed) {
  const auto unmark = [](ir::Function entry) {
    auto boundary = opAt<ir::BoundaryOp>(entry, residual);
    boundary.replaceAllUsesWith(boundary.getX());
    boundary.erase();
  };
  EXPECT_TRUE(mentions(stages.errorOf("mark-residuals", unmark),
                       {at(residual), "leaves a residual sum in fp32"}));
  const auto skip = [](ir::Function entry) {
    unround(opAt<ir::AddOp>(entry, shifted).getLhsMutable());
  };
  EXPECT_TRUE(mentions(errorWith(skip), {at(residual), "does not round", "a residual sum"}));
}

TEST_F(PlantedFault, AnOperandIsRoundedForOtherArithmeticToo) {
  const auto plant = [](ir::Function entry) {
    round(opAt<ir::LogOp>(entry, logarithm)->getOpOperand(0));
  };
  EXPECT_TRUE(
      mentions(errorWith(plant), {at(activation), "rounds what ingot.log reads from ingot.exp"}));
}

TEST_F(PlantedFault, AProductStaysFp32) {
  const auto operands = [](ir::Function entry) {
    auto product = opAt<ir::MatmulOp>(entry, down);
    ir::Builder b = ir::Builder::before(product);
    for (mlir::OpOperand& use : product->getOpOperands())
      use.set(b.cast(use.get(), b.getF32Type()));
  };
  EXPECT_TRUE(mentions(errorWith(operands), {at(down), "leaves operand 0 of ingot.matmul"}));
  const auto result = [](ir::Function entry) {
    auto product = opAt<ir::MatmulOp>(entry, up);
    product.getResult().setType(product.getType().clone(mlir::Builder(entry).getF32Type()));
  };
  EXPECT_TRUE(mentions(errorWith(result), {at(up), "does not round", "the result of a product"}));
}

TEST_F(PlantedFault, AParameterIsReadUnrounded) {
  const auto plant = [](ir::Function entry) {
    for (ir::ReadOp read : entry.getOps<ir::ReadOp>())
      if (read.getState() == "gain")
        read->user_begin()->user_begin()->replaceAllUsesWith(read);
  };
  EXPECT_TRUE(mentions(errorWith(plant), {"rounding_test.cpp", "does not round", "a parameter"}));
}

TEST_F(PlantedFault, ARegionRoundsInside) {
  for (const bool backward : {false, true}) {
    const auto plant = [&](ir::Function entry) {
      round(opAt<ir::MatmulOp>(entry, region, backward).getLhsMutable());
    };
    EXPECT_TRUE(mentions(errorWith(plant), {"rounds what ingot.matmul", "should stay fp32"}));
  }
}

TEST_F(PlantedFault, AWeightsGradientOrItsUpdateRounds) {
  const auto roundWrite = [](std::string_view state) {
    return [=](ir::Function entry) {
      for (ir::StateWrite write : entry.getOps<ir::StateWrite>())
        if (write.getState() == llvm::StringRef(state))
          round(write.getValueMutable());
    };
  };
  EXPECT_TRUE(mentions(errorWith(roundWrite("$train/gradient/up/weight")),
                       {"rounds what ingot.accumulate", "should stay fp32"}));
  EXPECT_TRUE(mentions(stages.errorOf("precision", roundWrite("up/weight"), ir::Phase::apply),
                       {"rounds what ingot.write", "should stay fp32"}));
}

TEST_F(PlantedFault, TheOtherFormatIsUsed) {
  const auto plant = [](ir::Function entry) {
    round(opAt<ir::AddOp>(entry, shifted).getLhsMutable(), mlir::Builder(entry).getBF16Type());
  };
  EXPECT_TRUE(mentions(errorWith(plant), {at(shifted), "bf16", "in a model of"}));
}

TEST_F(PlantedFault, AParameterThatIsHeldInSixteenBitsIsNone) {
  const auto hold = [](ir::Function entry) {
    for (ir::ReadOp read : entry.getOps<ir::ReadOp>())
      if (read.getState() == "gain" || read.getState() == "up/weight")
        read.getResult().setType(ir::typeOf(read).clone(mlir::Builder(entry).getF16Type()));
  };
  EXPECT_EQ(errorWith(hold), "");
}

} // namespace
} // namespace ingot::test
