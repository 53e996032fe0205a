// LSTMs, GRUs and embedding bags. fixtures/make_recurrent_reference.py has PyTorch's side.
#include "tests/support/fixture.h"
#include "tests/support/probe.h"

#include <ingot/embedding_bag.h>
#include <ingot/recurrent.h>

#include <cmath>
#include <map>

namespace ingot::test {
namespace {

constexpr int64_t kBatch = 3;
constexpr int64_t kTime = 5;
constexpr int64_t kInputs = 4;
constexpr int64_t kUnits = 3;

using Named = std::map<std::string, Tensor>;
using Layer = decltype(&nn::lstm);

/// One case of the fixture.
class Reference {
public:
  explicit Reference(const std::string& name) : folder_(name + "/") {}

  Scope root() const { return probe_.root(); }
  Tensor variable(const std::string& name, const Shape& shape) const {
    return root().parameter(name, shape, init::zeros());
  }
  Tensor integers(const std::string& name, const Shape& shape) const {
    return root().constant(shape, fixture_.read<int32_t>(folder_ + "inputs/" + name));
  }

  void expectToMatch(const Named& outputs, DType precision = f32) {
    ASSERT_EQ(outputs.size(), fixture_.list(folder_ + "outputs").size());
    for (const auto& [name, y] : outputs)
      probe_.watch(name, y, read("upstream/" + name));
    const std::vector<std::string> paths = probe_.graph().parameterPaths();
    ASSERT_EQ(paths, fixture_.list(folder_ + "weights"));
    probe_.run(precision);
    double globalNorm = 0;
    for (const std::string& path : paths) {
      probe_.trainer().set(path, read("weights/" + path));
      globalNorm = std::hypot(globalNorm, norm(read("gradients/" + path)));
    }
    probe_.trainer().step({});

    const double bound = tolerance(precision, {.roundings = 4 * kTime, .terms = kBatch * kTime});
    for (const auto& [name, y] : outputs)
      EXPECT_TRUE(near(probe_.value(name), read("outputs/" + name), bound)) << name;
    for (const std::string& path : paths)
      EXPECT_LE(gradientError(probe_.gradient(path), read("gradients/" + path), globalNorm), bound)
          << path;
  }

private:
  Values read(const std::string& name) const { return fixture_.read(folder_ + name); }

  Fixture fixture_{"recurrent_reference"};
  std::string folder_;
  Probe probe_;
};

void expectPlainLayer(const std::string& name, Layer layer) {
  Reference reference("plain_" + name);
  const Tensor x = reference.variable("x", {kBatch, kTime, kInputs});
  reference.expectToMatch(
      {{"output", layer(reference.root(), x, kUnits, {.bias = false}, Here::current()).output}});
}

void expectFullLayer(const std::string& name, Layer layer, DType precision) {
  Reference reference(name);
  const Shape states = {4, kBatch, kUnits};
  const bool hasCell = layer == nn::lstm;
  const auto [output, state] =
      layer(reference.root(), reference.variable("x", {kBatch, kTime, kInputs}), kUnits,
            {.layers = 2,
             .bidirectional = true,
             .lengths = reference.integers("lengths", {kBatch}),
             .initial = {reference.variable("hidden", states),
                         hasCell ? reference.variable("cell", states) : Tensor()}},
            Here::current());
  Named outputs = {{"output", output}, {"hidden", state.hidden}};
  if (hasCell)
    outputs["cell"] = state.cell;
  reference.expectToMatch(outputs, precision);
}

TEST(Recurrent, APlainLstmMatchesPyTorch) { expectPlainLayer("lstm", nn::lstm); }
TEST(Recurrent, ABidirectionalGruOfUnequalLengthsMatchesPyTorch) {
  expectFullLayer("gru", nn::gru, f32);
}
TEST(Recurrent, ABidirectionalLstmOfUnequalLengthsMatchesPyTorch) {
  expectFullLayer("lstm", nn::lstm, f32);
}
TEST(LongRecurrent, APlainGruMatchesPyTorch) { expectPlainLayer("gru", nn::gru); }
TEST(LongRecurrent, InSixteenBitsTheyMatchPyTorch) {
  expectFullLayer("lstm", nn::lstm, f16);
  expectFullLayer("gru", nn::gru, bf16);
}

/// A bidirectional GRU on the inputs "x" and "lengths", with the output "y".
Program compileGru(int64_t time) {
  Graph g;
  const Tensor y = nn::gru(g.root(), g.input("x", f32, {2, time, 1}), 2,
                           {.bidirectional = true, .lengths = g.input("lengths", i32, {2})})
                       .output;
  g.output("y", y);
  g.minimize(sum(y), SGD{.rate = 0}, {.outputs = {"y"}});
  return compile(g, onTestDevice());
}

TEST(Recurrent, NothingBeyondALengthCounts) {
  Trainer trainer(compileGru(2));
  const auto observe = [&](float padding) {
    trainer.step({{"x", Values{1, padding, padding, padding}}, {"lengths", Ids{1, 0}}});
    return std::pair(trainer.output("y"), trainer.gradient("0/reverse/input/weight"));
  };
  const auto [y, gradient] = observe(0);
  EXPECT_NE(y[3], 0);
  EXPECT_EQ(Values(y.begin() + 4, y.end()), Values(12, 0));
  EXPECT_EQ(observe(NAN), std::pair(y, gradient));
  for (const int32_t length : {-1, 3})
    EXPECT_TRUE(
        mentions(errorOf([&] { trainer.step({{"x", Values(4)}, {"lengths", Ids{1, length}}}); }),
                 {"lengths", "recurrent_test.cpp"}));
}

TEST(LongRecurrent, StepsShareKernelsAndNoneIsComputedTwice) {
  const Plan brief = compileGru(8).plan();
  const Plan longer = compileGru(32).plan();
  EXPECT_LE(longer.kernels, 2 * brief.kernels);
  // In each direction: the inputs' product and the weights' gradient, and the hidden state's
  // product with two gradients.
  constexpr uint64_t kRows = uint64_t{2} * 32;
  EXPECT_LE(longer.flops, 2 * 2 * kRows * 6 * ((2 * 1) + (3 * 2)));
}

TEST(Recurrent, MisuseIsNamed) {
  Graph g;
  const Tensor x = g.input("x", f32, {2, 3, 4});
  const Tensor state = g.input("state", f32, {1, 2, 5});
  const auto error = [&](int64_t units, const nn::RecurrentOptions& options) {
    return errorOf([&] { nn::gru(g.root(), x, units, options); });
  };
  EXPECT_TRUE(mentions(errorOf([&] { nn::lstm(g.root(), sum(x, 0), 5); }),
                       {"recurrent_test.cpp", "lstm needs f32 [batch, time, width]"}));
  EXPECT_TRUE(mentions(error(0, {}), {"units above 0"}));
  EXPECT_TRUE(mentions(error(5, {.lengths = g.root().iota(3)}), {"i32 lengths [2]", "i32 [3]"}));
  EXPECT_TRUE(mentions(error(5, {.layers = 2, .initial = {state}}), {"[2,2,5]", "[1,2,5]"}));
  EXPECT_TRUE(mentions(error(5, {.initial = {state, state}}), {"no initial cell"}));
}

TEST(EmbeddingBag, EveryModeMatchesPyTorch) {
  constexpr int32_t kPadding = 2;
  Reference reference("bags");
  const Tensor ids = reference.integers("ids", {3, 4});
  const std::map<std::string, nn::EmbeddingBagOptions> modes = {
      {"whole", {}},
      {"mean", {.padding = kPadding}},
      {"sum", {nn::BagMode::sum, kPadding}},
      {"weighted", {nn::BagMode::sum, kPadding, reference.variable("factors", {3, 4})}}};
  Named outputs;
  for (const auto& [name, options] : modes)
    outputs[name] = nn::embeddingBag(reference.root() / name, ids, 7, 3, options);
  reference.expectToMatch(outputs);
}

TEST(EmbeddingBag, MisuseIsNamed) {
  Graph g;
  const Tensor ids = g.input("ids", i32, {2, 3});
  const Tensor weights = g.input("weights", f32, {2, 4});
  const auto error = [&](const Tensor& bags, const nn::EmbeddingBagOptions& options) {
    return errorOf([&] { nn::embeddingBag(g.root(), bags, 5, 4, options); });
  };
  EXPECT_TRUE(mentions(error(weights, {}), {"i32 ids", "f32 [2,4]"}));
  EXPECT_TRUE(mentions(error(ids, {.weights = weights}), {"BagMode::sum"}));
  EXPECT_TRUE(mentions(error(ids, {.mode = nn::BagMode::sum, .weights = weights}), {"[2,3]"}));
}

} // namespace
} // namespace ingot::test
