#include "tests/support/probe.h"

#include <ingot/functional.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace ingot::test {
namespace {

const double kTolerance = tolerance(f32, {.roundings = 16, .terms = 32});

TEST(Order, CumsumAddsWhatComesBeforeAlongAnyAxis) {
  // Three levels of blocks, none of them full.
  constexpr int64_t kLength = 275;
  const Ids ids = randomIds(2 * kLength, 1000, 1);
  Probe probe;
  probe.watch("ints", cumsum(probe.root(), probe.root().constant({kLength, 2}, ids), 0));
  probe.watch("reals", cumsum(probe.root(), probe.variable("x", {2, 3}, {1, 2, 3, 4, 5, INFINITY})),
              {1, 10, 100, 1, 1, 0});
  probe.run();
  Values sums(ids.begin(), ids.end());
  for (size_t i = 2; i < sums.size(); ++i)
    sums[i] += sums[i - 2];
  EXPECT_EQ(probe.value("ints"), sums);
  EXPECT_EQ(probe.value("reals"), (Values{1, 3, 6, 4, 9, INFINITY}));
  EXPECT_EQ(probe.gradient("x"), (Values{111, 110, 100, 2, 1, 0}));
}

TEST(Order, TopKTakesEachElementOnceAndTheFirstOfEqualOnes) {
  Probe probe;
  const TopK top = topK(probe.root(), probe.variable("x", {2, 4}, {1, 3, 2, 3, 5, 5, 5, 5}), 3);
  probe.watch("values", top.values, {1, 2, 3, 4, 5, 6});
  probe.watch("indices", top.indices);
  const Values odd = {-INFINITY, NAN, -INFINITY, 0};
  probe.watch("odd", topK(probe.root(), probe.root().constant({4}, odd), 4).indices);
  probe.run();
  EXPECT_EQ(probe.value("values"), (Values{3, 3, 2, 5, 5, 5}));
  EXPECT_EQ(probe.value("indices"), (Values{1, 3, 2, 0, 1, 2}));
  EXPECT_EQ(probe.value("odd"), (Values{1, 3, 0, 2}));
  EXPECT_EQ(probe.gradient("x"), (Values{0, 1, 3, 2, 4, 5, 6, 0}));
}

TEST(Order, ScatterAddRefusesABadIndex) {
  Graph g;
  g.output("y", scatterAdd(g.root().full({3}, 1), g.input("at", i32, {3}), g.root().full({}, 2)));
  Trainer trainer(compile(g));
  const Ids good = {2, 0, 2};
  const Ids bad = {2, 3, 0};
  EXPECT_EQ(trainer.predict({{"at", good}}).at("y"), (Values{3, 1, 5}));
  EXPECT_TRUE(mentions(errorOf([&] { trainer.predict({{"at", bad}}); }), {"at", "3"}));
}

/// Uses every kind of op. `declare` makes its parameters; x is [4, 4].
Tensor everything(const Scope& s, const Tensor& x, const Tensor& shared,
                  const std::function<Tensor(const char*, const Shape&)>& declare) {
  Tensor h = silu(nn::linear(x, declare("weight", {4, 4}), declare("bias", {4})));
  h = softmax(concat({slice(h, 1, 1, 4), slice(transpose(h), 1, 0, 1)}, 1) + matmul(x, shared));
  const Tensor best = reshape(topK(s, h, 1).indices, {4});
  h = scatterAdd(h, best, take(declare("table", {4, 4}), best));
  h = scatter(cumprod(h), 0, argsort(h), flip(h, 0), {ScatterReduction::sum}) + cummax(h, 0).values;
  const Tensor heads = reshape(h, {1, 4, 2, 2});
  h = reshape(attention(s, heads, heads, heads, {.causal = true}), {4, 4});
  return h + crossEntropyPerLabel(h, best) + max(h);
}

TEST(StackExperts, EachIsTheFunctionOnItsOwnSlice) {
  constexpr int64_t kExperts = 2;
  Probe probe;
  const Scope root = probe.root();
  const Values inputs = randomValues(kExperts * 16, 1);
  const Values upstream = randomValues(kExperts * 16, 2);
  const Values common = randomValues(16, 3);

  const Tensor shared = probe.variable("stacked/shared", {4, 4}, common);
  const Experts experts =
      stackExperts(root / "stacked", kExperts, {4, 4}, [&](const Scope& s, const Tensor& x) {
        return everything(s, x, shared, [&](const char* name, const Shape& shape) {
          return s.parameter(name, shape, init::normal(1));
        });
      });
  probe.watch("stacked", experts(probe.variable("stacked/x", {kExperts, 4, 4}, inputs)), upstream);

  const Scope apart = root / "apart";
  for (const std::string name : {"weight", "bias", "table"}) {
    Tensor model = probe.graph().parameter("stacked/" + name);
    apart.parameter(name, model.shape(), [&](const Scope&, const Shape&) { return model; });
  }
  const Tensor x = probe.variable("apart/x", {kExperts, 4, 4}, inputs);
  const Tensor sharedApart = probe.variable("apart/shared", {4, 4}, common);
  std::vector<Tensor> results;
  for (int64_t e = 0; e < kExperts; ++e) {
    const auto part = [&](const char* name, const Shape& shape) {
      return reshape(slice(probe.graph().parameter("apart/" + std::string(name)), 0, e, e + 1),
                     shape);
    };
    results.push_back(everything(apart / e, part("x", {4, 4}), sharedApart, part));
  }
  probe.watch("apart", concat(results, 0), upstream);
  probe.run();

  EXPECT_TRUE(near(probe.value("stacked"), probe.value("apart"), kTolerance));
  for (const std::string name : {"weight", "bias", "table", "shared", "x"})
    EXPECT_TRUE(
        near(probe.gradient("stacked/" + name), probe.gradient("apart/" + name), kTolerance))
        << name;
  const Values bias = probe.trainer().get("stacked/bias");
  EXPECT_NE(Values(bias.begin(), bias.begin() + 4), Values(bias.begin() + 4, bias.end()));
}

TEST(StackExperts, AnOptimizerSeesOneExpertAtATime) {
  Graph g;
  const Experts experts = stackExperts(g.root(), 2, {2}, [](const Scope& s, const Tensor& x) {
    return x * s.parameter("gain", {2}, init::ones());
  });
  const auto normalized = [](Update& update) {
    EXPECT_EQ(update.weight.shape(), Shape{2});
    const Tensor total = update.state("total");
    update.assign(total, total + update.gradient);
    return update.weight - (total + update.gradient) / max(update.gradient);
  };
  g.minimize(sum(experts(g.root().constant({2, 2}, Values{1, 2, 40, 10}))), {.rule = normalized});
  Trainer trainer(compile(g));
  trainer.step({});
  trainer.step({});
  EXPECT_EQ(trainer.get("gain"), (Values{-0.5, -2, -2, 0.25}));
}

TEST(StackExperts, MistakesAreNamed) {
  const auto errorWith = [](const Expert& expert, const nn::MoeOptions& options = {}) {
    return errorOf([&] {
      Graph g;
      g.output("y", nn::moe(g.root(), g.input("x", f32, {8, 2}), expert, options).output);
    });
  };
  const Expert same = [](const Scope&, const Tensor& x) { return x; };
  const std::string nextLine = std::to_string(__LINE__ + 1);
  const Expert wrong = [](const Scope& s, const Tensor& x) { return x + s.full({3}, 0); };
  EXPECT_TRUE(mentions(errorWith(wrong), {nextLine, "cannot add [4,2] and [3]"}));
  EXPECT_TRUE(mentions(errorWith({}), {"empty function"}));
  EXPECT_TRUE(mentions(errorWith(same, {.experts = 2, .topK = 3}), {"topK", "3"}));
  EXPECT_TRUE(mentions(errorWith(same, {.capacityFactor = NAN}), {"capacityFactor"}));
  EXPECT_TRUE(mentions(errorWith([](const Scope&, const Tensor& x) { return sum(x, 0); }),
                       {"an expert that gives [4,outputs]", "[2]"}));
  EXPECT_TRUE(mentions(
      errorWith([&](const Scope& s, const Tensor& x) { return nn::moe(s, x, same).output; }),
      {"experts of its own"}));
  EXPECT_TRUE(mentions(
      errorWith([](const Scope& s, const Tensor& x) { return x + s.state("n", s.full({}, 0)); }),
      {"cannot declare the state"}));

  Graph g;
  Tensor leaked;
  stackExperts(g.root(), 2, {2}, [&](const Scope&, const Tensor& x) { return leaked = x * 2; });
  g.output("y", leaked);
  EXPECT_TRUE(mentions(errorOf([&] { compile(g); }), {"outside that expert"}));
}

/// A mixture of bias-free linear experts, one assignment at a time.
struct PlainMixture {
  static constexpr int64_t kTokens = 14;
  static constexpr int64_t kWidth = 3;
  static constexpr int64_t kExperts = 4;

  static Doubles linear(const double* weight, int64_t outputs, const double* x) {
    Doubles y(outputs);
    for (int64_t i = 0; i < outputs; ++i)
      y[i] = std::inner_product(x, x + kWidth, weight + (i * kWidth), 0.0);
    return y;
  }

  static Doubles softmax(Doubles x) {
    double total = 0;
    for (double& value : x)
      total += value = std::exp(value);
    for (double& value : x)
      value /= total;
    return x;
  }

  /// The outputs, and then the balancing loss.
  Doubles run(int64_t capacity) {
    std::vector<Doubles> p;
    std::vector<std::vector<int>> ranked;
    for (int64_t t = 0; t < kTokens; ++t) {
      p.push_back(softmax(linear(of["gate/weight"].data(), kExperts, &of["x"][t * kWidth])));
      std::ranges::sort(ranked.emplace_back(std::vector{0, 1, 2, 3}), {},
                        [&](int e) { return std::pair(-p[t][e], e); });
    }
    Doubles y(kTokens * kWidth);
    load.assign(kExperts, 0);
    for (int64_t choice = 0; choice < k; ++choice) {
      for (int64_t t = 0; t < kTokens; ++t) {
        const int e = ranked[t][choice];
        if (++load[e] > static_cast<float>(capacity))
          continue;
        double chosen = 0;
        for (int64_t other = 0; other < k; ++other)
          chosen += p[t][ranked[t][other]];
        const Doubles result =
            linear(&of["experts/weight"][e * kWidth * kWidth], kWidth, &of["x"][t * kWidth]);
        for (int64_t i = 0; i < kWidth; ++i)
          y[(t * kWidth) + i] += result[i] * p[t][e] / (extras ? chosen : 1);
      }
    }
    double loss = 0;
    for (int64_t t = 0; t < kTokens; ++t) {
      for (int64_t e = 0; e < kExperts; ++e)
        loss += 0.01 * kExperts / static_cast<double>(k) * p[t][e] / kTokens * load[e] / kTokens;
      if (extras)
        blend(&of["x"][t * kWidth], &y[t * kWidth]);
    }
    y.push_back(loss);
    return y;
  }

  void blend(const double* x, double* y) {
    Doubles shares = linear(of["combine/weight"].data(), 2, x);
    shares = softmax({shares[0] + of["combine/bias"][0], shares[1] + of["combine/bias"][1]});
    const Doubles dense = linear(of["dense/weight"].data(), kWidth, x);
    for (int64_t i = 0; i < kWidth; ++i)
      y[i] = (shares[0] * y[i]) + (shares[1] * dense[i]);
  }

  int64_t k;
  /// Renormalised, with a dense branch.
  bool extras;
  std::map<std::string, Doubles> of = {};
  Values load = {};
};

Tensor plainExpert(const Scope& s, const Tensor& x) {
  return nn::linear(s, x, PlainMixture::kWidth, {.bias = false});
}

void expectPlainMixture(PlainMixture plain, int64_t capacity, int64_t evalCapacity) {
  // Most tokens lean one way, so that an expert overflows.
  Values x = randomValues(plain.kTokens * plain.kWidth, 4);
  for (float& value : x)
    value += 2;
  Probe probe;
  const nn::MoeResult moe = nn::moe(
      probe.root(), probe.variable("x", {2, plain.kTokens / 2, plain.kWidth}, x), plainExpert,
      {.experts = plain.kExperts,
       .topK = plain.k,
       .dropless = capacity == plain.kTokens,
       .evalCapacityFactor = plain.extras ? 1.5 : 2,
       .renormalize = plain.extras,
       .dense = plain.extras ? Expert(plainExpert) : Expert()});
  Values upstream = randomValues(std::ssize(x), 5);
  upstream.push_back(100);
  probe.watch("y", concat({reshape(moe.output, {-1}), reshape(moe.balancingLoss, {1})}, 0),
              upstream);
  probe.watch("load", moe.load);
  probe.run();

  for (const std::string& path : probe.graph().parameterPaths()) {
    const Values values = probe.trainer().get(path);
    plain.of[path].assign(values.begin(), values.end());
  }
  EXPECT_TRUE(near(probe.trainer().predict({}).at("y"), plain.run(plain.kTokens), kTolerance));
  const Doubles evaluated = plain.run(evalCapacity);
  const double loss = std::inner_product(evaluated.begin(), evaluated.end(), upstream.begin(), 0.0);
  EXPECT_TRUE(near({probe.trainer().evaluate({}).loss}, Doubles{loss}, kTolerance));
  EXPECT_TRUE(near(probe.value("y"), plain.run(capacity), kTolerance));
  EXPECT_EQ(probe.value("load"), plain.load);
  EXPECT_GT(std::ranges::max(plain.load), std::min<int64_t>(evalCapacity, 10));
  for (const auto& [path, values] : plain.of) {
    const auto with = [&](const Doubles& changed) {
      PlainMixture other = plain;
      other.of[path] = changed;
      return other.run(capacity);
    };
    EXPECT_TRUE(near(probe.gradient(path), numericalGradient(with, values, upstream), kTolerance))
        << path;
  }
}

// 1.25 * 14 / 4 is 4.4, and 2 * 14 / 4 is 7.
TEST(Moe, OneChoiceMatchesThePlainRules) { expectPlainMixture({.k = 1, .extras = false}, 4, 8); }

// 2 * 1.25 * 14 / 4 is 8.75, and 2 * 1.5 * 14 / 4 is 10.5.
TEST(Moe, TwoChoicesWithADenseBranchMatchThePlainRules) {
  expectPlainMixture({.k = 2, .extras = true}, 8, 10);
}

TEST(Moe, ADroplessMixtureMatchesThePlainRulesWithRoomForAll) {
  expectPlainMixture({.k = 2, .extras = true}, PlainMixture::kTokens, PlainMixture::kTokens);
}

TEST(Moe, TiesGoToTheLowerExpertAndAnIdleOneGetsNoGradient) {
  Graph g;
  const nn::MoeResult moe = recompute([&] {
    return nn::moe(g.root(), g.input("x", f32, {6, 3}), plainExpert, {.experts = 3, .topK = 2});
  });
  g.output("load", moe.load);
  g.output("balance", moe.balancingLoss);
  g.minimize(sum(moe.output), SGD{.rate = 0}, {.outputs = {"load", "balance"}});
  Trainer trainer(compile(g, onTestDevice()));
  const Values ones(18, 1);
  // The first step leaves the last expert's slots and gradient dirty.
  trainer.set("gate/weight", Values{0, 0, 0, 0, 0, 0, 1, 1, 1});
  trainer.step({{"x", ones}});
  EXPECT_EQ(trainer.output("load"), (Values{6, 0, 6}));
  trainer.set("gate/weight", Values(9, 0));
  trainer.step({{"x", ones}});
  EXPECT_EQ(trainer.output("load"), (Values{6, 6, 0}));
  EXPECT_TRUE(near(trainer.output("balance"), {0.01}, kTolerance));
  // The capacity is 5, rounded up to 6, and each token has a probability of a third.
  const Values gradient = trainer.gradient("experts/weight");
  EXPECT_TRUE(near(Values(gradient.begin(), gradient.begin() + 18), Doubles(18, 2), kTolerance));
  EXPECT_EQ(Values(gradient.begin() + 18, gradient.end()), Values(9, 0));
}

TEST(Moe, NoiseHasItsSizeAndIsOffInEvaluation) {
  constexpr int64_t kTokens = 2048;
  const Expert one = [](const Scope& s, const Tensor& x) { return s.full(x.shape(), 1); };
  Probe probe;
  for (const auto& [name, noise] :
       {std::pair("jitter", nn::GateNoise::jitter), std::pair("gaussian", nn::GateNoise::gaussian)})
    probe.watch(name, nn::moe(probe.root() / name, probe.root().full({kTokens, 1}, 1), one,
                              {.experts = 2, .capacityFactor = 2, .noise = noise})
                          .output);
  probe.run();
  for (const char* gate : {"jitter/gate/weight", "gaussian/gate/weight"})
    probe.trainer().set(gate, Values{4, 0});
  probe.trainer().step({});

  // The output is the first expert's probability, which tells the difference of the logits.
  const auto spread = [](const Values& outputs) {
    double squares = 0;
    for (const double p : outputs)
      squares += std::pow(std::log(p / (1 - p)) - 4, 2);
    return std::sqrt(squares / kTokens);
  };
  for (const auto& [name, deviation] : {std::pair("jitter", 4 * 0.01 / std::numbers::sqrt3),
                                        std::pair("gaussian", std::numbers::sqrt2 / 4)}) {
    EXPECT_NEAR(spread(probe.value(name)), deviation, samplingTolerance(deviation, kTokens))
        << name;
    EXPECT_LE(spread(probe.trainer().predict({}).at(name)), kTolerance) << name;
  }
}

int64_t parametersOf(const models::LlamaConfig& config) {
  Graph g;
  models::llama(g.root(), g.input("ids", i32, {1, 4}), config);
  int64_t count = 0;
  for (const std::string& path : g.parameterPaths())
    count += elementCount(g.parameter(path).shape());
  return count;
}

TEST(Llama, HasThePublishedNumbersOfParameters) {
  EXPECT_EQ(parametersOf(models::llamaPreset("llama-8b")), 8'030'261'248);
  // Qwen2 0.5B
  models::LlamaConfig qwen = {
      .layers = 24, .heads = 14, .kvHeads = 2, .width = 896, .hidden = 4864, .vocab = 151936};
  qwen.set("tied_head", "true");
  qwen.set("qkv_bias", "true");
  EXPECT_EQ(parametersOf(qwen), 494'032'768);

  models::LlamaConfig copy;
  for (const auto& [key, value] : qwen.settings())
    copy.set(key, value);
  EXPECT_EQ(parametersOf(copy), 494'032'768);
  EXPECT_TRUE(mentions(errorOf([&] { copy.set("tied_head", "1"); }), {"true or false"}));
  copy.kvHeads = 3;
  EXPECT_TRUE(mentions(errorOf([&] { parametersOf(copy); }), {"14 heads", "3 kv_heads"}));
}

} // namespace
} // namespace ingot::test
