// The layers of nn.h against plain formulas, and the GPT presets.
#include "tests/support/probe.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace ingot::test {
namespace {

using Shapes = std::map<std::string, Shape>;

Shapes parameterShapes(const Graph& g) {
  Shapes shapes;
  for (const std::string& path : g.parameterPaths())
    shapes[path] = g.parameter(path).shape();
  return shapes;
}

TEST(Layers, DeclareTheirDocumentedParameters) {
  Graph g;
  const Scope root = g.root();
  const Tensor x = nn::embedding(root / "e", g.input("ids", i32, {2, 3}), 11, 8);
  nn::layerNorm(root / "ln", x);
  nn::rmsNorm(root / "rms", x);
  nn::selfAttention(root / "self", x, {.heads = 4, .kvHeads = 1, .linearBias = false});
  nn::mlp(root / "mlp", x, 5);
  nn::swiGlu(root / "glu", x, 9, {.multipleOf = 4});
  EXPECT_EQ(parameterShapes(g), (Shapes{{"e/weight", {11, 8}},
                                        {"ln/gain", {8}},
                                        {"ln/bias", {8}},
                                        {"rms/gain", {8}},
                                        {"self/qkv/weight", {12, 8}},
                                        {"self/out/weight", {8, 8}},
                                        {"mlp/up/weight", {5, 8}},
                                        {"mlp/up/bias", {5}},
                                        {"mlp/down/weight", {8, 5}},
                                        {"mlp/down/bias", {8}},
                                        {"glu/gate/weight", {12, 8}},
                                        {"glu/up/weight", {12, 8}},
                                        {"glu/down/weight", {8, 12}}}));
}

/// Each row of `width` values over its root mean square, after centring it if asked.
Doubles normalizeRows(Doubles x, size_t width, bool centre, double epsilon) {
  for (size_t start = 0; start < x.size(); start += width) {
    const std::span row(&x[start], width);
    double offset = 0;
    for (const double value : row)
      offset += centre ? value / width : 0;
    double variance = 0;
    for (const double value : row)
      variance += (value - offset) * (value - offset) / width;
    for (double& value : row)
      value = (value - offset) / std::sqrt(variance + epsilon);
  }
  return x;
}

TEST(Norms, HandWrittenDerivativesMatchFiniteDifferences) {
  // Large enough to matter: with it, the normalised rows no longer have variance 1.
  constexpr double kEpsilon = 0.1;
  const Values x = randomValues(21, 1);
  const Values upstream = randomValues(21, 2);
  Probe probe;
  const Tensor a = probe.variable("a", {3, 7}, x);
  const Tensor b = probe.variable("b", {3, 7}, x);
  probe.watch("y_a", nn::layerNorm(probe.root() / "ln", a, {.epsilon = kEpsilon}), upstream);
  probe.watch("y_b", nn::rmsNorm(probe.root() / "rms", b, {.epsilon = kEpsilon}), upstream);
  probe.run();

  const double bound = tolerance(f32, {.roundings = 16, .terms = 7});
  for (const std::string name : {"a", "b"}) {
    const auto formula = [&](const Doubles& v) {
      return normalizeRows(v, 7, name == "a", kEpsilon);
    };
    const Doubles wide(x.begin(), x.end());
    EXPECT_TRUE(near(probe.value("y_" + name), formula(wide), bound)) << name;
    EXPECT_TRUE(near(probe.gradient(name), numericalGradient(formula, wide, upstream), bound))
        << name;
  }
}

TEST(Rotary, TurnsEachElementWithTheOneHalfAHeadAway) {
  constexpr size_t kHeads = 2;
  constexpr size_t kPairs = 3;
  const auto formula = [](Doubles x) {
    for (size_t head = 0; head < x.size() / (2 * kPairs); ++head) {
      const size_t position = head / kHeads;
      for (size_t i = 0; i < kPairs; ++i) {
        const double angle = position * std::pow(100, -static_cast<double>(i) / kPairs);
        double& first = x[head * 2 * kPairs + i];
        double& second = x[head * 2 * kPairs + i + kPairs];
        std::tie(first, second) = std::pair(first * std::cos(angle) - second * std::sin(angle),
                                            second * std::cos(angle) + first * std::sin(angle));
      }
    }
    return x;
  };
  const Values x = randomValues(48, 1);
  const Values upstream = randomValues(48, 2);
  Probe probe;
  probe.watch("y", nn::rotary(probe.root(), probe.variable("x", {1, 4, 2, 6}, x), {.base = 100}),
              upstream);
  const Tensor documents = probe.root().constant({2, 4}, Ids{7, 7, 7, 2, 0, 1, 1, 3});
  probe.watch("positions", nn::positionsInDocuments(probe.root(), documents));
  probe.run();

  const Doubles wide(x.begin(), x.end());
  const double bound = tolerance(f32, {.roundings = 8});
  EXPECT_TRUE(near(probe.value("y"), formula(wide), bound));
  EXPECT_TRUE(near(probe.gradient("x"), numericalGradient(formula, wide, upstream), bound));
  EXPECT_EQ(probe.value("positions"), (Values{0, 1, 2, 0, 0, 0, 1, 0}));
}

constexpr int64_t kBatch = 2;
constexpr int64_t kWidth = 8;

/// Two heads of attention from matmul and softmax; q, k and v are [batch, time, width].
Tensor plainAttention(const Scope& scope, const Tensor& q, const Tensor& k, const Tensor& v,
                      const Tensor& mask, const Tensor& bias) {
  const auto heads = [](const Tensor& x) {
    return transpose(reshape(x, {kBatch, -1, 2, 4}), 1, 2);
  };
  const Tensor scores = matmul(heads(q), transpose(heads(k))) / 2 + bias;
  const Tensor mixed = matmul(softmax(where(mask, scores, -1e30)), heads(v));
  return nn::linear(scope / "out", reshape(transpose(mixed, 1, 2), q.shape()), kWidth);
}

/// Builds one layer from x [batch, 3, width], and a mask and a bias over its `keys`.
using Attend =
    std::function<Tensor(Probe&, const Tensor& x, const Tensor& mask, const Tensor& bias)>;

void expectSameLayer(int64_t keys, const Attend& layer, const Attend& plain) {
  const auto run = [&](const Attend& attend) {
    Probe probe;
    const Tensor x = probe.variable("x", {kBatch, 3, kWidth}, randomValues(48, 1));
    const Tensor bias = probe.variable("bias", {2, 3, keys}, randomValues(6 * keys, 2));
    const Tensor hidden = probe.root().constant({kBatch, 1, 1, 1}, Ids{0, 2});
    probe.watch("y", attend(probe, x, probe.root().iota(keys) != hidden, bias),
                randomValues(48, 3));
    probe.run();
    return probe;
  };
  const Probe actual = run(layer);
  const Probe expected = run(plain);
  const double bound = tolerance(f32, {.roundings = 16, .terms = kWidth});
  ASSERT_EQ(parameterShapes(actual.graph()), parameterShapes(expected.graph()));
  EXPECT_TRUE(near(actual.value("y"), expected.value("y"), bound));
  for (const std::string& path : actual.graph().parameterPaths())
    EXPECT_TRUE(near(actual.gradient(path), expected.gradient(path), bound)) << path;
}

TEST(SelfAttention, WithAMaskAndABiasEqualsMatmulAndSoftmax) {
  expectSameLayer(
      3,
      [](Probe& probe, const Tensor& x, const Tensor& mask, const Tensor& bias) {
        return nn::selfAttention(probe.root() / "attn", x,
                                 {.heads = 2, .mask = mask, .bias = bias});
      },
      [](Probe& probe, const Tensor& x, const Tensor& mask, const Tensor& bias) {
        const Scope scope = probe.root() / "attn";
        const auto qkv =
            split(nn::linear(scope / "qkv", x, 3 * kWidth), 2, {kWidth, kWidth, kWidth});
        return plainAttention(scope, qkv[0], qkv[1], qkv[2], mask, bias);
      });
}

TEST(CrossAttention, OverALongerNarrowerContextEqualsMatmulAndSoftmax) {
  const auto context = [](Probe& probe) {
    return probe.variable("context", {kBatch, 5, 6}, randomValues(60, 4));
  };
  expectSameLayer(
      5,
      [&](Probe& probe, const Tensor& x, const Tensor& mask, const Tensor& bias) {
        return nn::crossAttention(probe.root() / "attn", x, context(probe),
                                  {.heads = 2, .mask = mask, .bias = bias});
      },
      [&](Probe& probe, const Tensor& x, const Tensor& mask, const Tensor& bias) {
        const Scope scope = probe.root() / "attn";
        const Tensor q = nn::linear(scope / "q", x, kWidth);
        const auto kv =
            split(nn::linear(scope / "kv", context(probe), 2 * kWidth), 2, {kWidth, kWidth});
        return plainAttention(scope, q, kv[0], kv[1], mask, bias);
      });
}

void expectDeviation(const Trainer& trainer, const std::string& path, double deviation) {
  const Values weights = trainer.get(path);
  const auto count = static_cast<int64_t>(weights.size());
  EXPECT_NEAR(norm(weights) / std::sqrt(count), deviation,
              samplingTolerance(deviation / std::sqrt(2), count))
      << path;
}

TEST(InternLmLayer, TreatsPackedDocumentsAsIfEachStoodAlone) {
  constexpr int64_t kModel = 32;
  const Values x = randomValues(5 * kModel, 1);
  Graph packed;
  const Tensor documents = packed.root().constant({1, 5}, Ids{0, 0, 1, 1, 1});
  packed.output(
      "y", nn::internLmLayer(packed.root(), packed.input("x", f32, {1, 5, kModel}),
                             {.heads = 2, .layer = 7, .initStd = 0.2, .documents = documents}));
  Trainer trainer(compile(packed));
  const Values all = trainer.predict({{"x", x}})["y"];

  Graph alone;
  const Scope root = alone.root();
  Tensor y = alone.input("x", f32, {1, 3, kModel});
  y += nn::selfAttention(root / "attn", nn::rmsNorm(root / "norm1", y),
                         {.heads = 2, .causal = true, .rotary = true});
  alone.output("y", y + nn::swiGlu(root / "mlp", nn::rmsNorm(root / "norm2", y), 256));
  Trainer second(compile(alone));
  second.copyParameters(trainer);
  const Values last = second.predict({{"x", std::span(x).subspan(2 * kModel)}})["y"];

  EXPECT_TRUE(near(Values(all.begin() + 2 * kModel, all.end()), last,
                   tolerance(f32, {.roundings = 32, .terms = 256})));
  for (const char* path : {"attn/qkv/weight", "mlp/gate/weight", "mlp/up/weight"})
    expectDeviation(trainer, path, 0.2);
  for (const char* path : {"attn/out/weight", "mlp/down/weight"})
    expectDeviation(trainer, path, 0.2 / 4);
}

TEST(Gpt, StartsWithSmallerResidualProjectionsAndTakesShortSequences) {
  models::GptConfig config = models::gptPreset("gpt-tiny");
  config.set("layers", "2");
  Graph g;
  g.output("logits", models::gpt(g.root(), g.input("ids", i32, {1, 5}), config));
  Trainer trainer(compile(g));
  for (const char* path : {"tokens/weight", "positions/weight", "block/1/attn/qkv/weight"})
    expectDeviation(trainer, path, 0.02);
  for (const char* path : {"block/0/attn/out/weight", "block/1/mlp/down/weight"})
    expectDeviation(trainer, path, 0.02 / 2);
  EXPECT_EQ(trainer.predict({{"ids", Ids(5)}})["logits"].size(), 5 * 256);
}

TEST(Gpt, ThePresetGpt2HasThePublishedNumberOfParameters) {
  Graph g;
  models::gpt(g.root(), g.input("ids", i32, {1, 1024}), models::gptPreset("gpt2"));
  int64_t count = 0;
  for (const auto& [path, shape] : parameterShapes(g))
    count += elementCount(shape);
  EXPECT_EQ(count, 124'439'808);
}

TEST(Gpt, AnErrorNamesItsCallersLineOrWithAnEmptyHereItsOwn) {
  const auto errorWith = [](Here here) {
    Graph g;
    const Tensor ids = g.input("ids", i32, {1, 4});
    nn::linear(g.root() / "block" / 0 / "mlp" / "up", cast(ids, f32), 4);
    return errorOf([&] { models::gpt(g.root(), ids, models::gptPreset("gpt-tiny"), here); });
  };
  EXPECT_TRUE(mentions(errorWith(Here::current()), {"layers_test.cpp:", "mlp/up"}));
  EXPECT_TRUE(mentions(errorWith(Here()), {"models/gpt/gpt.cpp:", "mlp/up"}));
}

TEST(Gpt, BadSettingsAreRefusedWithTheChoices) {
  EXPECT_TRUE(mentions(errorOf([] { models::gptPreset("gpt3"); }),
                       {"'gpt3'", "gpt-tiny, gpt-baby, gpt2, layer-126m"}));
  models::GptConfig config = models::gptPreset("gpt-tiny");
  EXPECT_TRUE(
      mentions(errorOf([&] { config.set("depth", "2"); }), {"'depth'", "layers", "dropout"}));
  for (const char* value : {"", "0", "-3", "2.5", "4x", "99999999999999999999"})
    EXPECT_TRUE(mentions(errorOf([&] { config.set("width", value); }), {"width", "whole number"}));
  for (const char* value : {"1", "-0.1", "nan", "half"})
    EXPECT_TRUE(mentions(errorOf([&] { config.set("dropout", value); }), {"[0, 1)", value}));

  config.set("heads", "5");
  Graph g;
  EXPECT_TRUE(mentions(errorOf([&] { models::gpt(g.root(), g.input("ids", i32, {1, 4}), config); }),
                       {"128", "5 heads"}));
}

} // namespace
} // namespace ingot::test
