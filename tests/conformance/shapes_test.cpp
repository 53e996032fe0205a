// Shapes large enough to cross every kind of block edge, which random graphs are too small for.

#include "tests/conformance/oracle.h"
#include "tests/support/device.h"
#include "tests/support/tolerance.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace ingot::test {
namespace {

TEST(Matmul, SumsOverSeveralBlocksOfDepthWithAFusedEpilogue) {
  for (const DType precision : {f32, bf16}) {
    Experiment e;
    const Tensor x = e.input({37, 401});
    const Tensor weight = e.parameter({53, 401}, 0.05);
    const Tensor y = matmul(x, transpose(weight), e.parameter({53}));
    e.observe(gelu(y) * e.input({37, 1}));
    expectConforms(e, precision, 401);
  }
}

TEST(Matmul, CutsLongSidesIntoTasks) {
  Experiment e;
  const Tensor tall = e.input({1031, 9});
  e.observe(matmul(tall, e.parameter({9, 21})));
  const Tensor flat = e.input({3, 17});
  e.observe(matmul(flat, e.parameter({17, 2311})));
  expectConforms(e, f32, 2311);
}

TEST(Matmul, ReadsRowsInPlaceWhateverTheirCountAndPitch) {
  Experiment e;
  // The last band of rows overlaps the one before, and must not add to its results again.
  for (const int64_t rows : {5, 7, 9, 13})
    e.observe(tanh(matmul(slice(e.input({rows, 1024}), 1, 3, 900), e.parameter({897, 19}, 0.05))) +
              e.input({rows, 19}));
  expectConforms(e, f32, 1000);
}

TEST(Matmul, ReadsALeftOperandWhoseSidesAreSeveralAxes) {
  for (const DType precision : {f32, bf16}) {
    Experiment e;
    const Tensor left = reshape(permute(e.input({3, 5, 7, 11}), {0, 2, 1, 3}), {21, 55});
    e.observe(matmul(left, e.parameter({55, 9})));
    e.observe(matmul(transpose(left), e.parameter({21, 9})));
    expectConforms(e, precision, 55);
  }
}

TEST(Matmul, TakesBroadcastSlicedAndTransposedBatches) {
  Experiment e;
  const Tensor lhs = permute(slice(e.input({19, 2, 3, 40}), -1, 3, 36), {1, 2, 0, 3});
  e.observe(matmul(lhs, permute(e.input({33, 18, 3}), {2, 0, 1})));
  expectConforms(e, f16, 64);
}

TEST(Matmul, PairsItsTermsInEveryLayoutWhateverTheirCount) {
  for (const int64_t depth : {1, 33, 70}) {
    Experiment e;
    // The gradients add the other layouts, and sum over 19 rows and over 35 columns.
    const Tensor x = e.input({19, depth});
    e.observe(matmul(x, e.parameter({depth, 35})));
    e.observe(matmul(transpose(e.input({depth, 20})), transpose(e.parameter({18, depth}))));
    expectConforms(e, bf16, 70);
  }
}

TEST(Matmul, TakesAFewRowsThroughASmallWeightInStrips) {
  Experiment e;
  for (const auto [rows, depth, columns] : {std::array{1, 37, 300}, {7, 64, 83}, {20, 33, 49}})
    e.observe(tanh(matmul(e.input({rows, depth}), e.parameter({depth, columns}, 0.1))));
  for (const DType precision : {f32, bf16})
    expectConforms(e, precision, 300);
}

TEST(Matmul, PairsItsTermsAcrossBlocksOfDepthAndWithinRuns) {
  Experiment e;
  e.observe(matmul(e.input({9, 3203}), e.parameter({3203, 5}, 0.02)));
  const Tensor left = reshape(permute(e.input({3, 45, 6, 38}), {0, 2, 1, 3}), {18, 1710});
  e.observe(matmul(left, e.parameter({1710, 7}, 0.02)));
  // Runs of an odd length: along the depth, and across it in the weight's gradient.
  const Tensor odd = reshape(permute(e.input({5, 47, 7, 37}), {0, 2, 1, 3}), {35, 1739});
  e.observe(matmul(odd, e.parameter({1739, 3}, 0.02)));
  expectConforms(e, bf16, 3203);
}

TEST(Matmul, TakesSubnormalFactorsAndSumsOfBf16AsZero) {
  Experiment e;
  // The first row's sum underflows to -0, which the zero that completes its last pair must keep.
  const Tensor x = e.input({2, 3}, {-1e-20F, -1e-20F, -1e-20F, 1e-39F, 0x1.fffp-127F, 0});
  const Tensor y = matmul(x, e.input({3, 2}, {1e-20F, 1e30F, 1e-20F, 1e30F, 1e-20F, 1e30F}));
  e.observe(y);
  const Observation actual = e.run({.precision = bf16});
  const auto isOutput = [](const auto& entry) { return entry.first.starts_with("output/"); };
  const std::vector<float>& sums = std::ranges::find_if(actual, isOutput)->second;
  if (!isOnGpu()) // Tensor cores keep subnormal factors.
    EXPECT_THAT(sums, testing::ElementsAre(0, testing::FloatNear(-3e10F, 3e8F), 0, 0));
  expectSameBitsInPairs(e, actual);
}

TEST(Matmul, ARowsLastLone16BitElementLeavesItsNeighbourAlone) {
  Experiment e;
  // Both results are stored in bf16, one element past a whole number of vectors in each row, and
  // the later piece of the concat is written first.
  const Tensor late = matmul(e.input({40, 5}), e.parameter({5, 17}));
  const Tensor early = matmul(late, e.parameter({17, 1}));
  e.observe(matmul(concat({early, late}, 1), e.parameter({18, 3})));
  expectConforms(e, bf16, 40);
}

TEST(Reduction, SplitsLongRowsAndColumnsWithARemainder) {
  Experiment e;
  const Tensor rows = e.input({2, 70001});
  e.observe(rows - mean(rows, keep(-1)));
  e.observe(max(rows, -1));
  const Tensor columns = e.input({8263, 3});
  e.observe(mean(columns * columns, 0));
  const Tensor wide = e.input({3, 5, 1100});
  e.observe(min(wide, 1));
  expectConforms(e, f32, 70001);
}

TEST(Reduction, WorksOnIntegers) {
  Experiment e;
  const Tensor x = e.integers({5, 150, 37}, 100) - 50;
  e.observe(sum(x * x, -1));
  e.observe(max(abs(x), 1) - min(x, 1));
  e.observe(e.input({1}));
  expectConforms(e, f32, 1000);
}

TEST(Embedding, AddsRepeatedRowsAndATiedHeadsGradient) {
  for (const DType precision : {f32, bf16}) {
    Experiment e;
    const Tensor table = e.parameter({301, 19});
    const Tensor x = take(table, e.integers({3, 50}, 40) * 7);
    e.observe(crossEntropyPerLabel(matmul(x, transpose(table)), e.integers({3, 50}, 301)));
    expectConforms(e, precision, 301);
  }
}

TEST(LongLoss, AddsTheGradientsOfSeveralChunks) {
  // Shared logits keep the second loss apart from its matmul, so it is not chunked.
  auto observation = [](bool fused) {
    Experiment e;
    const Tensor x = e.input({700, 8});
    const Tensor weight = e.parameter({50021, 8});
    const Tensor logits = matmul(x, transpose(weight), e.parameter({50021}));
    const Tensor loss = crossEntropyPerLabel(logits, e.integers({700}, 50021));
    e.observe(fused ? loss : loss + 0 * max(logits, -1));
    return e.run();
  };
  expectClose(observation(true), observation(false),
              tolerance(f32, {.roundings = 4, .terms = 50021}));
}

TEST(Experts, AMixtureGivesTheInterpretersResults) {
  Experiment e;
  const Expert expert = [](const Scope& s, const Tensor& x) {
    return nn::dropout(s / "dropout", nn::mlp(s, x, 9), 0.25);
  };
  const nn::MoeResult mixed = nn::moe(e.scope(), e.input({19, 5}), expert,
                                      {.experts = 3, .topK = 2, .capacityFactor = 0.75});
  e.observe(mixed.output * (1 + mixed.balancingLoss));
  expectConforms(e, bf16, 19);
}

} // namespace
} // namespace ingot::test
