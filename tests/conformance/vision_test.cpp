// Convolutions, whose expansion the interpreter's loop nests check, and the layers around them.

#include "tests/conformance/oracle.h"
#include "tests/support/tolerance.h"

#include <gtest/gtest.h>
#include <ingot/vision.h>

namespace ingot::test {
namespace {

struct Case {
  Shape x;
  Shape weight;
  ConvolutionOptions options = {};
  bool transposed = false;
};

void observe(Experiment& e, const Case& c) {
  const Tensor x = e.input(c.x);
  const Tensor weight = e.parameter(c.weight, 0.25);
  const int64_t outputs = c.transposed ? weight.size(-2) * c.options.groups : weight.size(-1);
  const Tensor bias = e.parameter({outputs});
  e.observe(c.transposed ? transposedConvolution(x, weight, bias, c.options)
                         : convolution(x, weight, bias, c.options));
}

constexpr int64_t kTerms = 256;

void expectExpansionKeepsResults(Experiment& e, DType precision) {
  const auto stages = e.interpretEveryStage(precision);
  const auto after = std::ranges::find_if(
      stages, [](const auto& stage) { return stage.first == "expand-convolution"; });
  ASSERT_NE(after, stages.end());
  expectClose(after->second, after[-1].second, tolerance(precision, {.terms = kTerms}));
}

void expectCases(const std::vector<Case>& cases, DType precision) {
  Experiment e;
  for (const Case& c : cases)
    observe(e, c);
  expectExpansionKeepsResults(e, precision);
  expectConforms(e, precision, kTerms);
}

std::vector<Case> everyKind() {
  return {
      {{2, 6, 7, 3}, {3, 3, 3, 5}, {.padding = 1}},
      {{2, 9, 6, 4}, {3, 2, 2, 6}, {{2, 3}, {2, 0}, {2, 1}, 2}},
      {{2, 5, 5, 17}, {1, 1, 17, 3}, {.stride = 2}},
      {{1, 7, 9, 2}, {3, 3, 2, 18}, {.stride = 3}},
      {{2, 6, 5, 9}, {3, 3, 1, 9}, {.stride = 2, .padding = 1, .groups = 9}},
      {{1, 12, 3}, {4, 1, 6}, {.stride = 2, .padding = 5, .dilation = 3, .groups = 3}},
      {{2, 70, 3}, {65, 1, 3}, {.padding = 2, .groups = 3}},
      {{2, 3, 4, 5}, {4, 4, 3, 5}, {.stride = 2, .padding = 1}, true},
      {{2, 3, 2, 4}, {2, 2, 3, 4}, {.stride = 2, .groups = 2}, true},
      {{2, 5, 3}, {2, 1, 3}, {.stride = 4, .groups = 3, .outputPadding = 3}, true},
  };
}

TEST(Convolution, EveryKindConforms) { expectCases(everyKind(), f32); }
TEST(LongConvolution, EveryKindConformsInBf16) { expectCases(everyKind(), bf16); }
TEST(LongConvolution, EveryKindConformsInF16) { expectCases(everyKind(), f16); }

TEST(Convolution, EveryGeometryOfOneAxisExpandsRightly) {
  for (const int64_t stride : {1, 2, 3, 4, 6}) {
    Experiment e;
    for (const int64_t size : {1, 2, 3, 5})
      for (const int64_t dilation : {1, 2, 3})
        for (const int64_t padding : {0, 1, 4})
          observe(e, {{1, (size - 1) * dilation + 1 + e.draw(8), 2},
                      {size, 2, 2},
                      {stride, padding, dilation}});
    expectExpansionKeepsResults(e, f32);
  }
}

/// Large enough for Winograd's tiles, which overhang these images. A column of zeros at each side
/// of the filter gives the same sums without them.
Observation wideConvolutions(bool tiled, int64_t inputs, int64_t outputs, DType precision) {
  Experiment e;
  for (const int64_t padding : {0, 1, 3}) {
    const Tensor weight = e.parameter({3, 3, inputs, outputs}, 0.05);
    const Tensor x = e.input({3, 21 - 2 * padding, 25 - 2 * padding, inputs});
    const Tensor bias = e.parameter({outputs});
    e.observe(
        tiled ? convolution(x, weight, bias, {.padding = padding})
              : convolution(x, pad(weight, 1, 1, 1), bias, {.padding = {padding, padding + 1}}));
  }
  return e.run({.precision = precision});
}

void expectTilesChangeOnlyRoundings(DType precision, int inputs = 56, int outputs = 72) {
  const Observation tiled = wideConvolutions(true, inputs, outputs, precision);
  const Observation plain = wideConvolutions(false, inputs, outputs, precision);
  expectClose(tiled, plain, tolerance(precision, {.terms = 9 * outputs}));
  if (precision == f32)
    for (const char* name :
         {"output/0", "output/1", "output/2", "gradient/0/weight", "gradient/input0"}) {
      EXPECT_NE(tiled.at(name), plain.at(name)) << "the tiles were not used";
    }
}

TEST(LongConvolution, OverThreeAxesWinogradGoesPlaneByPlane) {
  const auto run = [](bool tiled) {
    Experiment e;
    for (const int64_t padding : {0, 3}) {
      const Tensor weight = e.parameter({2, 3, 3, 56, 64}, 0.05);
      const Tensor x = e.input({2, 6, 15, 16, 56});
      e.observe(convolution(x, tiled ? weight : pad(weight, 2, 1, 1), e.parameter({64}),
                            {.padding = {padding, 1, tiled ? 1 : 2}, .dilation = {2, 1, 1}}));
    }
    return e.run();
  };
  const Observation tiled = run(true);
  const Observation plain = run(false);
  expectClose(tiled, plain, tolerance(f32, {.terms = 18 * 64}));
  for (const char* name : {"output/0", "gradient/0/weight", "gradient/input0"})
    EXPECT_NE(tiled.at(name), plain.at(name)) << "the tiles were not used";
}

TEST(Convolution, WinogradsTilesGiveThePlainSums) { expectTilesChangeOnlyRoundings(f32); }
// With AVX-512 these are written by non-temporal stores.
TEST(Convolution, TilesOfWholeCacheLinesGiveThePlainSums) {
  expectTilesChangeOnlyRoundings(f32, 64, 128);
}
TEST(LongConvolution, WinogradsTilesGiveThePlainSumsInBf16) {
  expectTilesChangeOnlyRoundings(bf16);
}

/// In 16 bits a rounding could move a pool's winner or a ReLU's edge, so there are none.
void expectBlockConforms(DType precision) {
  Experiment e;
  const Tensor x = e.input({2, 6, 6, 4});
  Tensor y = nn::conv(e.scope(), x, 4, {.padding = 1, .bias = false});
  y = x + nn::batchNorm(e.scope(), y);
  const PoolOptions pool = {.kernel = 3, .stride = 2, .padding = 1};
  e.observe(maxPool(x, pool));
  y = averagePool(nn::conv(e.scope(), y, 4, {.padding = 1, .groups = 4}), pool);
  y = upsample(nn::groupNorm(e.scope(), y, 2), 2, Interpolation::linear);
  e.observe(nn::conv(e.scope(), y, 3, {.kernel = 2, .stride = 2}));
  expectConforms(e, precision, kTerms);
}

TEST(Vision, ABlockOfEveryLayerConformsInBf16) { expectBlockConforms(bf16); }
TEST(LongVision, ABlockOfEveryLayerConforms) {
  expectBlockConforms(f32);
  expectBlockConforms(f16);
}

TEST(Vision, ExpertsConvolveAndPoolEachWithItsOwnWeights) {
  const auto observation = [](bool stacked) {
    constexpr int64_t kExperts = 3;
    Experiment e;
    const Tensor x = e.input({kExperts, 2, 7, 4});
    const auto layers = [](const Tensor& own, const Tensor& weight, const Tensor& bias) {
      const Tensor y = maxPool(convolution(own, weight, bias, {.padding = 1, .groups = 2}));
      return transposedConvolution(y, weight, {}, {.stride = 2, .groups = 2});
    };
    const Scope scope = e.scope();
    const Experts experts =
        stackExperts(scope, kExperts, {2, 7, 4}, [&](const Scope& s, const Tensor& own) {
          const Tensor weight = s.parameter("weight", {3, 2, 6}, init::normal(0.5));
          return layers(own, weight, s.parameter("bias", {6}, init::normal(0.5)));
        });
    std::vector<Tensor> each;
    for (int64_t i = 0; i < kExperts; ++i) {
      const auto part = [&](const Tensor& all) {
        return reshape(slice(all, 0, i, i + 1), {all.shape().begin() + 1, all.shape().end()});
      };
      each.push_back(layers(part(x), part(e.parameterAt(scope.path() + "/weight")),
                            part(e.parameterAt(scope.path() + "/bias"))));
    }
    e.observe(stacked ? experts(x) : concat(each, 0));
    return e.interpret(f32);
  };
  expectClose(observation(true), observation(false), tolerance(f32, {.terms = kTerms}));
}

} // namespace
} // namespace ingot::test
