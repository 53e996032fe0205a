// A frozen weight takes 16 bits on the device, and has all its own bits outside.
#include "runtime/base/elements.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/weight_models.h"

#include <ingot/debug.h>

#include <array>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;

Program adapted(DType precision, Frozen frozen = Frozen::asRead) {
  return compile(tiedModel(true),
                 onTestDevice({.precision = precision, .lossScaling = false, .frozen = frozen}));
}

Values roundedTo(DType half, Values values) {
  for (float& value : values) {
    std::array<std::byte, 2> bits = {};
    storeElement(half, value, bits.data());
    value = loadElement(half, bits.data());
  }
  return values;
}

void expectTheBitsOfFp32Masters(DType precision) {
  const ScratchFolder folder;
  Trainer held(adapted(precision), {.seed = 5});
  Trainer masters(adapted(precision, Frozen::f32), {.seed = 5});
  for (const ParameterLayout& layout : held.program().layouts()) {
    const bool staysWhole = isAdapter(layout.name) || layout.name == "island/weight";
    EXPECT_EQ(layout.held, staysWhole ? f32 : precision) << layout.name;
    EXPECT_EQ(layoutOf(masters.program(), layout.name).held, f32);
  }
  for (const TensorInfo& parameter : held.program().parameters())
    EXPECT_EQ(parameter.dtype, f32);

  for (const std::string stage : {"initialised", "set"}) {
    EXPECT_TRUE(sameBits(traceOfTwoSteps(held), traceOfTwoSteps(masters))) << stage;
    held.save(folder.path() / "held");
    masters.save(folder.path() / "masters");
    EXPECT_TRUE(tensorsOf(folder.path() / "held") == tensorsOf(folder.path() / "masters")) << stage;
    setAllWeights(held, 1);
    setAllWeights(masters, 1);
  }
}

TEST(FrozenWeights, InBf16ChangeNoBitOfALossOrACheckpoint) { expectTheBitsOfFp32Masters(bf16); }
TEST(LongFrozenWeights, InF16ChangeNoBitOfALossOrACheckpoint) { expectTheBitsOfFp32Masters(f16); }

TEST(FrozenWeights, OutliveTheirSourceAndResumeInAnotherPrecision) {
  const ScratchFolder folder;
  Trainer source(adapted(bf16, Frozen::f32));
  setAllWeights(source, 2);
  source.save(folder.path() / "source");

  Trainer first(adapted(bf16));
  first.loadWeights(folder.path() / "source");
  // Overwritten in place, which an open file would not survive.
  std::ofstream(folder.path() / "source/weights.safetensors") << "gone";
  EXPECT_TRUE(sameBits(traceOfTwoSteps(first), traceOfTwoSteps(source)));
  first.save(folder.path() / "first");

  Trainer second(adapted(bf16), {.seed = 9});
  second.load(folder.path() / "first");
  fs::remove_all(folder.path() / "first");
  EXPECT_TRUE(sameBits(traceOfTwoSteps(second), traceOfTwoSteps(source)));
  second.save(folder.path() / "second");

  Trainer exact(adapted(f32));
  exact.load(folder.path() / "second");
  EXPECT_TRUE(sameBits(allWeights(exact), allWeights(source)));
}

TEST(LongFrozenWeights, InATypeOfTheUsersChoiceAreRoundedToIt) {
  for (const auto [precision, frozen, half] :
       {std::tuple(f32, Frozen::bf16, bf16), std::tuple(bf16, Frozen::f16, f16)}) {
    Trainer held(adapted(precision, frozen));
    Trainer masters(adapted(precision, Frozen::f32));
    const Values table = masters.get("tokens/weight");
    for (const ParameterLayout& layout : held.program().layouts())
      if (layout.held == half)
        masters.set(layout.name, roundedTo(half, masters.get(layout.name)));
    EXPECT_EQ(layoutOf(held.program(), "tokens/weight").held, half);
    EXPECT_EQ(layoutOf(held.program(), "island/weight").held, f32);

    const Values losses = traceOfTwoSteps(held);
    const Values expected = traceOfTwoSteps(masters);
    EXPECT_TRUE(sameBits({losses[0], losses[1]}, {expected[0], expected[1]}));
    EXPECT_TRUE(sameBits(held.get("tokens/weight"), table));
  }
}

/// Predicts its one weight, as the forward pass reads it.
Program reader(DType precision, Frozen frozen = Frozen::asRead) {
  Graph g;
  g.output("read", g.root().parameter("w", {8}, init::normal(1)) * g.input("x", f32, {}));
  return compile(g, onTestDevice({.precision = precision, .frozen = frozen}));
}

const Values kOne = {1};
const Batch kTimesOne = {{"x", kOne}};

TEST(FrozenWeights, AreRoundedByTheHostAsByAKernelAndComeBackWhole) {
  // Two ties in each type, too large for f16, and what is subnormal in f16 and in f32.
  const Values awkward = {0x1.01p0F, 0x1.03p0F, 0x1.002p0F,      0x1.006p0F,
                          65520,     -0.0F,     0x1.234567p-20F, 0x1.fffffcp-127F};
  for (const DType precision : {bf16, f16}) {
    Trainer held(reader(precision));
    Trainer master(reader(precision, Frozen::f32));
    for (const Values& values : {awkward, Values(8, 0.5F)}) {
      held.set("w", values);
      master.set("w", values);
      EXPECT_TRUE(
          sameBits(held.predict(kTimesOne).at("read"), master.predict(kTimesOne).at("read")));
      EXPECT_TRUE(sameBits(held.get("w"), values));
    }
  }
}

class WithoutTemporaryFiles : public testing::Test {
protected:
  WithoutTemporaryFiles() {
    if (const char* value = std::getenv("TMPDIR"))
      former_ = value;
    setenv("TMPDIR", (folder.path() / "missing").c_str(), 1);
  }
  ~WithoutTemporaryFiles() override {
    former_ ? setenv("TMPDIR", former_->c_str(), 1) : unsetenv("TMPDIR");
  }

  const ScratchFolder folder;
  const Program program = reader(bf16);
  const Values inexact = Values(8, 0.1F);

private:
  std::optional<std::string> former_;
};

TEST_F(WithoutTemporaryFiles, OnlyValuesThatRoundingChangesAreAnError) {
  Trainer trainer(program);
  trainer.save(folder.path() / "initial");
  trainer.set("w", roundedTo(bf16, inexact));
  EXPECT_TRUE(sameBits(trainer.get("w"), roundedTo(bf16, inexact)));
  EXPECT_TRUE(mentions(errorOf<Error>([&] { trainer.set("w", inexact); }), {"'w'", "TMPDIR"}));
}

TEST_F(WithoutTemporaryFiles, ATrainerThatKeepsNoOriginalsRunsAndDoesNotSave) {
  Trainer trainer(program, {.keepOriginals = false});
  trainer.set("w", inexact);
  EXPECT_TRUE(sameBits(trainer.predict(kTimesOne).at("read"), roundedTo(bf16, inexact)));
  EXPECT_TRUE(sameBits(trainer.get("w"), roundedTo(bf16, inexact)));
  EXPECT_TRUE(
      mentions(errorOf([&] { trainer.save(folder.path() / "run"); }), {"'w'", "keepOriginals"}));
  EXPECT_FALSE(fs::exists(folder.path() / "run"));
}

TEST(FrozenWeights, NeedNoRoomForAnyOfThemInF32) {
  Graph g;
  g.output("row", nn::embedding(g.root(), g.input("ids", i32, {1}), 8192, 1024));
  const Plan plan = compile(g, onTestDevice({.precision = bf16})).plan({.threads = 1});
  EXPECT_EQ(plan.parts.weights, 16_MiB);
  EXPECT_LT(plan.peakBytes, 17_MiB);
}

TEST(LongFrozenWeights, AnInitializerThatLooksAcrossALargeTensorRunsAgainWhole) {
  Graph g;
  const Initializer centred = [](const Scope& scope, const Shape& shape) {
    const Tensor drawn = normal(scope, shape);
    return drawn - mean(drawn, keep(-1));
  };
  g.output("row", take(g.root().parameter("w", {600, 512}, centred), g.input("ids", i32, {1})));
  const Trainer held(compile(g, onTestDevice({.precision = bf16})));
  ASSERT_EQ(layoutOf(held.program(), "w").held, bf16);
  EXPECT_TRUE(sameBits(held.get("w"), Trainer(compile(g, onTestDevice())).get("w")));
}

TEST(LongFrozenWeights, OneThatOverflowsIsBlamedOnItsRoundingAndCured) {
  Graph g;
  const Tensor x = nn::linear(g.root() / "base", g.input("x", f32, {2, 2}), 2, {.bias = false});
  g.freeze("base");
  g.minimize(mean(x * g.root().parameter("gain", {2}, init::ones())), SGD{});
  Trainer trainer(compile(g, onTestDevice({.precision = f16, .lossScaling = false})));
  ASSERT_EQ(layoutOf(trainer.program(), "base/weight").held, f16);
  trainer.set("base/weight", Values{1e5, 1, 1, 1});
  const Values small(4, 0x1p-8F);
  const Batch batch = {{"x", small}};
  const Replay replay = Replay::next(trainer, {&batch, 1});

  const Blame found = blame(replay).value();
  EXPECT_EQ(found.op, "cast");
  EXPECT_EQ(found.inputs.at(0).greatest, 1e5);
  EXPECT_FALSE(found.fp32.empty());
  const Diagnosis diagnosis = diagnose(replay);
  EXPECT_EQ(diagnosis.fp32Loss, (1e5F + 3) * 0x1p-9F);
  EXPECT_EQ(diagnosis.layers.at(0).overflows, 1);
}

TEST(LongFrozenWeights, PassTheCheckOfEveryPassAndKernel) {
  for (const bool withAdapters : {true, false})
    EXPECT_NO_THROW(
        compile(tiedModel(withAdapters), onTestDevice({.precision = bf16, .verifyPasses = true})));
}

TEST(LongFrozenWeights, KeepTheirBitsInTheHostsMemory) {
  Trainer plain(adapted(bf16, Frozen::f32));
  Trainer offloaded(compile(
      tiedModel(true), onTestDevice({.precision = bf16, .offload = {true, true, true, true}})));
  EXPECT_EQ(layoutOf(offloaded.program(), "tokens/weight").onHost, isOnGpu());
  EXPECT_TRUE(sameBits(traceOfTwoSteps(offloaded), traceOfTwoSteps(plain)));
  setAllWeights(plain, 3);
  offloaded.copyParameters(plain);
  EXPECT_TRUE(sameBits(traceOfTwoSteps(offloaded), traceOfTwoSteps(plain)));
}

} // namespace
} // namespace ingot::test
