// Frozen weights in NF4: the codes are bitsandbytes', and a program that holds them has the bits of
// one that holds their values in f32.

#include "runtime/base/nf4.h"
#include "tests/support/nf4_model.h"
#include "tests/support/scratch_folder.h"
#include "training/checkpoint/safetensors.h"

#include <ingot/checkpoint.h>

namespace ingot::test {
namespace {

std::vector<std::byte> bytesIn(const Safetensors& file, const std::string& name) {
  const StoredTensor& tensor = file.tensors().at(name);
  std::vector<std::byte> bytes(tensor.bytes);
  file.read(tensor, 0, bytes);
  return bytes;
}

std::vector<std::string> packedIn(const Program& program) {
  std::vector<std::string> names;
  for (const ParameterLayout& layout : program.layouts()) {
    if (layout.inNf4)
      names.push_back(layout.name);
  }
  return names;
}

void expectTheBitsOfItsValues(const Graph& graph, CompileOptions options) {
  const DType precision = options.precision;
  options.frozen = Frozen::nf4;
  Trainer packed(compile(graph, onTestDevice(options)), {.seed = 3});
  Trainer wide(compile(graph, onTestDevice({.precision = precision, .frozen = Frozen::f32})),
               {.seed = 3});
  // The first values are quantised when a step first needs them, or a reader.
  const Values first = wide.get("block/0/attn/qkv/weight");
  const Values trace = traceOfAdapters(packed);
  for (const std::string& name : packedIn(packed.program()))
    wide.set(name, packed.get(name));
  EXPECT_TRUE(sameBits(trace, traceOfAdapters(wide)));
  packed.set("block/0/attn/qkv/weight", first);
  EXPECT_TRUE(sameBits(packed.get("block/0/attn/qkv/weight"), wide.get("block/0/attn/qkv/weight")));
  EXPECT_FALSE(sameBits(first, wide.get("block/0/attn/qkv/weight")));
}

TEST(Nf4, HasTheCodesScalesAndValuesOfBitsAndBytes) {
  const Safetensors reference("fixtures/peft/nf4.safetensors");
  const std::vector<std::byte> values = bytesIn(reference, "values");
  const std::vector<std::byte> codes = bytesIn(reference, "codes");
  const std::vector<std::byte> scales = bytesIn(reference, "scales");
  std::vector<std::byte> expected;
  for (size_t block = 0; block < scales.size() / 4; ++block) {
    expected.insert(expected.end(), &codes[block * 32], &codes[block * 32] + 32);
    expected.insert(expected.end(), &scales[block * 4], &scales[block * 4] + 4);
  }
  std::vector<std::byte> words(expected.size());
  nf4::quantize(values, words);
  EXPECT_EQ(words, expected);
  std::vector<std::byte> expanded(values.size());
  nf4::expand(words, expanded);
  EXPECT_EQ(expanded, bytesIn(reference, "expanded"));
  nf4::quantize(expanded, words);
  EXPECT_EQ(words, expected);
}

TEST(Nf4, TrainsWithTheBitsOfItsValues) {
  expectTheBitsOfItsValues(adaptedLlama(), {.precision = bf16});
}

TEST(LongNf4, TrainsSoUnderEveryPlan) {
  expectTheBitsOfItsValues(adaptedLlama(24), {});
  expectTheBitsOfItsValues(adaptedLlama(), {.precision = bf16, .recompute = Recompute::full});
  expectTheBitsOfItsValues(adaptedLlama(), {.precision = bf16, .memoryBudget = 1_GiB});
}

TEST(LongNf4, TrainsSoWithExpertsThatHaveACapacity) {
  expectTheBitsOfItsValues(adaptedLlama(64, 2), {.precision = bf16});
}

TEST(LongNf4, TrainsSoWithDroplessExpertsAndOnAGpuWithOffload) {
  expectTheBitsOfItsValues(adaptedLlama(64, 2, /*dropless=*/true),
                           {.precision = bf16, .offload = {.parameters = isOnGpu()}});
}

TEST(Nf4, HoldsOnlyLinearLayersAndSavesThemAsTheyAreHeld) {
  const Graph graph = adaptedLlama(24);
  const Program program = compile(graph, onTestDevice({.frozen = Frozen::nf4}));
  const std::vector<std::string> linear = {"block/0/attn/out/weight", "block/0/attn/qkv/weight",
                                           "block/0/mlp/down/weight", "block/0/mlp/gate/weight",
                                           "block/0/mlp/up/weight"};
  EXPECT_EQ(packedIn(program), linear);
  const ScratchFolder folder;
  Trainer unbroken(program);
  traceOfAdapters(unbroken);
  EXPECT_EQ(unbroken.save(folder.path() / "run").version, 2);
  const Safetensors file(folder.path() / "run/weights.safetensors");
  EXPECT_EQ(file.tensors().at(linear.front()).bytes, 128 * 128 * 9 / 16);
  Trainer resumed(program, {.seed = 9});
  resumed.load(folder.path() / "run");
  EXPECT_TRUE(sameBits(traceOfAdapters(resumed), traceOfAdapters(unbroken)));
}

TEST(Nf4, KeepsOneExpandedWeightAtATime) {
  constexpr int64_t kWidth = 1024;
  Graph graph;
  Tensor x = graph.input("x", f32, {4, kWidth});
  for (int layer = 0; layer < 5; ++layer)
    x = tanh(lora({.rank = 1}, [&] { return nn::linear(graph.root() / layer, x, kWidth); }));
  freezeAllButAdapters(graph);
  graph.minimize(mean(nn::linear(graph.root() / "head", x, 1)), SGD{});
  const Plan plan = compile(graph, onTestDevice({.frozen = Frozen::nf4})).plan({.threads = 1});
  constexpr double kWeightBytes = kWidth * kWidth * sizeof(float);
  EXPECT_NEAR(plan.parts.weights / kWeightBytes, 5 * 4.5 / 32, 0.05);
  EXPECT_LT(plan.parts.saved + plan.parts.temporaries, 1.2 * kWeightBytes);
}

TEST(Nf4, IsRefusedWhereItWouldNotApply) {
  const auto refusal = [](const Graph& graph, CompileOptions options) {
    options.frozen = Frozen::nf4;
    return errorOf([&] { compile(graph, options); });
  };
  Graph trained;
  trained.minimize(mean(nn::mlp(trained.root(), trained.input("x", f32, {2, 64}), 64)), SGD{});
  EXPECT_TRUE(mentions(refusal(trained, {}), {"nf4", "no frozen linear layer"}));
  EXPECT_TRUE(mentions(refusal(adaptedLlama(), {.precision = fp8}), {"nf4", "fp8"}));
  EXPECT_TRUE(mentions(refusal(adaptedLlama(), {.verifyPasses = true}), {"nf4", "verif"}));
  EXPECT_TRUE(mentions(refusal(adaptedLlama(64), {.sharding = {.ranks = 2, .tensorParallel = 2}}),
                       {"mlp/down/weight", "32 inputs"}));
}

} // namespace
} // namespace ingot::test
