// The kernels that work along an axis, at sizes on both sides of each of their limits.

#include "tests/conformance/oracle.h"
#include "tests/conformance/tensor_group.h"
#include "tests/support/device.h"
#include "tests/support/tolerance.h"

#include <gtest/gtest.h>
#include <ingot/functional.h>

#include <cmath>

namespace ingot::test {
namespace {

/// Rows that are random, nearly all equal, rising, falling, and masked at every other place.
Tensor rowsOfEveryKind(Experiment& e, int64_t length) {
  std::vector<float> values(5 * length);
  for (int64_t i = 0; i < length; ++i) {
    values[i] = std::ldexp(static_cast<float>(e.draw(1 << 20) - (1 << 19)), -19);
    values[length + i] = e.draw(50) == 0 ? -1 : 0;
    values[2 * length + i] = static_cast<float>(i) / 4096;
    values[3 * length + i] = -values[2 * length + i];
    values[4 * length + i] = i % 2 == 0 ? -1e3F : values[i];
  }
  return e.input({5, length}, values);
}

/// Each pair is a row's length, and how many are taken.
void expectRightOrder(std::initializer_list<std::pair<int64_t, int64_t>> sizes) {
  Experiment e;
  for (const auto [length, k] : sizes) {
    const auto [values, indices] = topK(rowsOfEveryKind(e, length), k, {.largest = k % 2 == 1});
    e.observe(values);
    e.observe(cast(indices, f32));
  }
  const Observation expected = e.interpret(f32);
  for (const auto& [name, values] : e.run())
    if (name != "loss")
      EXPECT_TRUE(values == expected.at(name)) << name;
}

TEST(Argsort, AgreesWithAStableSort) { expectRightOrder({{7, 7}, {300, 300}, {1031, 5}}); }

TEST(LongArgsort, AgreesWithAStableSort) {
  expectRightOrder({{1, 1},
                    {33, 2},
                    {128, 128},
                    {129, 64},
                    {4096, 2049},
                    {4097, 4097},
                    {5003, 300},
                    {9001, 2100}});
}

void observeAlong(Experiment& e, const Shape& shape, int axis, int64_t count) {
  Shape picks = shape;
  picks[axis] = count;
  Shape shared(shape.size(), 1);
  shared[axis] = count;
  const Tensor x = e.input(shape);
  const Tensor indices = e.integers(picks, shape[axis]);
  const Tensor forAllLines = e.integers(shared, shape[axis]);
  e.observe(tanh(gather(x, axis, indices)) + gather(x, axis, forAllLines));
  e.observe(scatter(exp(x), axis, indices, e.input(picks), {ScatterReduction::max}) * x);
  e.observe(indexSum(x, axis, e.integers({count, 3}, shape[axis]), e.input({count, 3})));
  e.observe(indexMax(x, axis, e.integers({count, 9}, shape[axis])).values);
  e.observe(pad(flip(x, axis), axis, 0, shape[axis] - 1, PadMode::circular));
  e.observe(cumsum(x, axis) * cummax(x, axis).values);
  e.observe(linearRecurrence(x, 1 - square(e.input(shape)) / 64, axis));
}

TEST(AlongAnAxis, KernelsAgreeWithTheInterpreter) {
  Experiment e;
  observeAlong(e, {3, 2100}, 1, 2300);
  observeAlong(e, {2, 131, 37}, 1, 40);
  expectConforms(e, f32, 2300);
}

TEST(LongAlongAnAxis, EveryVectorWidthGivesTheSameBits) {
  if (isOnGpu())
    GTEST_SKIP() << "a GPU has one width";
  Experiment e;
  observeAlong(e, {3, 2101}, 1, 75);
  observeAlong(e, {131, 37}, 0, 40);
  e.observe(topK(rowsOfEveryKind(e, 1031), 50).values);
  const Observation expected = e.run();
  for (const char* arch : {"simulated-x86-64-v3", "simulated-neoverse-n1"})
    EXPECT_TRUE(e.run({.arch = arch}) == expected) << arch;
}

TEST(LongAlongAnAxis, KernelsAgreeWithTheInterpreter) {
  Experiment e;
  observeAlong(e, {1100, 1}, 1, 3);
  observeAlong(e, {9, 1100}, 0, 5);
  observeAlong(e, {16500, 3}, 0, 70);
  observeAlong(e, {(1 << 18) + 5}, 0, 50);
  expectConforms(e, f32, 1 << 18);
}

/// A layer whose hidden axis tensor parallelism splits. The ops run along that axis and across it.
void observeLayer(Experiment& e) {
  const Tensor x = e.input({2, 6, 8});
  Tensor h = nn::linear(e.scope(), x, 12, {.split = TensorSplit{.axis = 0}});
  h = recompute([&] {
    const auto [values, indices] = topK(h, 3, {.axis = 1});
    return scatter(cumsum(h, 1), 1, indices, values, {ScatterReduction::mean}) + flip(h, -1) +
           logCumSumExp(h);
  });
  e.observe(nn::linear(e.scope(), h, 8, {.split = TensorSplit{.axis = 1}}));
}

TEST(AlongAnAxis, NoPlanChangesABit) {
  Experiment e;
  observeLayer(e);
  const Observation plain = e.run({.precision = bf16});
  EXPECT_EQ(e.run({.precision = bf16, .recompute = Recompute::full}, 1), plain);
  EXPECT_EQ(e.run({.precision = bf16, .fusion = false}), plain);
}

TEST(AlongAnAxis, TensorParallelismGivesTheResultsOfOneRank) {
  Experiment e;
  observeLayer(e);
  const Observation expected = TensorGroup(e.graph(), {}).step(e.inputs());
  for (const bool bySequence : {false, true})
    expectClose(
        TensorGroup(e.graph(), {.ranks = 2, .sequenceParallel = bySequence}).step(e.inputs()),
        expected, tolerance(f32, {.roundings = 16, .terms = 16}));
}

} // namespace
} // namespace ingot::test
