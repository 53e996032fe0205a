// A mistake in a model is reported as it is made, at the user's line, with what was received.
#include "tests/support/probe.h"

namespace ingot::test {
namespace {

std::string place(int line) { return std::string(__FILE__) + ":" + std::to_string(line) + ": "; }

/// Code that must fail with an error at the line where this is constructed.
class Mistake {
public:
  explicit Mistake(const std::function<void()>& code, Here here = Here::current())
      : message_(errorOf(code)), line_(static_cast<int>(here.line())) {}

  void says(std::initializer_list<std::string_view> parts) const {
    const testing::ScopedTrace trace(__FILE__, line_, "the mistake");
    EXPECT_TRUE(message_.starts_with(place(line_) + "error: ")) << '"' << message_ << '"';
    EXPECT_TRUE(mentions(message_, parts));
  }

private:
  std::string message_;
  int line_;
};

class Errors : public testing::Test {
protected:
  Graph g;
  Scope s = g.root();
  Tensor x = g.input("x", f32, {2, 3, 8});
  Tensor row = g.input("row", f32, {5});
  Tensor ids = g.input("ids", i32, {2, 3});
};

constexpr int kLineOfTheSum = __LINE__ + 3;
Tensor narrowingBlock(const Scope& scope, const Tensor& x) {
  const Tensor narrow = nn::linear(scope / "mlp", x, 4);
  return x + narrow;
}

TEST_F(Errors, AWrongWidthReadsLikeACompilerError) {
  const int lineOfTheCall = __LINE__ + 1;
  const std::string message = errorOf([&] { narrowingBlock(s / "block" / 0, x); });
  EXPECT_EQ(message, place(kLineOfTheSum) + "error: cannot add [2,3,8] and [2,3,4]\n" +
                         place(lineOfTheCall) + "note: inside block/0");
}

TEST_F(Errors, OperatorsAndPrimitivesNameTheUsersLine) {
  Mistake([&] { x + row; }).says({"[2,3,8]", "[5]"});
  Mistake([&] { x *= row; }).says({"[2,3,8]", "[5]"});
  Mistake([&] { ids + cast(ids, f32); }).says({"i32", "f32"});
  Mistake([&] { where(x, 1, 0); }).says({"f32"});
  Mistake([&] { exp(ids); }).says({"i32"});
  Mistake([&] { matmul(x, x); }).says({"[2,3,8]"});
  Mistake([&] { reshape(x, {7, -1}); }).says({"[2,3,8]"});
  Mistake([&] { slice(x, 1, 2, 9); }).says({"[2,3,8]"});
  Mistake([&] { sum(x, 3); }).says({"axis", "3"});
  Mistake([&] { take(x, row); }).says({"f32"});
}

TEST_F(Errors, FunctionsAndLossesNameThemselvesAndWhatTheyReceived) {
  Mistake([&] { gelu(ids); }).says({"gelu", "i32 [2,3]"});
  Mistake([&] { softmax(x, -4); }).says({"axis", "-4"});
  Mistake([&] { split(x, -1, {3, 4}); }).says({"split", "[2,3,8]", "[3,4]"});
  Mistake([&] { pad(x, 0, -1, 0); }).says({"pad", "-1"});
  Mistake([&] { clamp(x, 2, 1); }).says({"clamp", "2 and 1"});
  Mistake([&] { init::normal(-1); }).says({"init::normal", "-1"});
  Mistake([&] { crossEntropy(row, ids); }).says({"crossEntropy", "f32 [5]", "i32 [2,3]"});
  Mistake([&] { mse(reshape(row, {5, 1}), row); }).says({"mse", "[5,1]", "[5]"});
  Mistake([&] { mse(x, x, {.weights = row}); }).says({"leading axes of [2,3,8]", "[5]"});
}

TEST_F(Errors, LayersNameTheUsersLineAndTheirPath) {
  const Scope b = s / "block" / 0;
  Mistake([&] { nn::linear(b, ids, 4); }).says({"linear", "i32 [2,3]", "note: inside block/0"});
  Mistake([&] { nn::linear(x, row); }).says({"[outputs,8]", "[5]"});
  Mistake([&] { nn::embedding(b, x, 9, 4); }).says({"embedding", "f32 [2,3,8]"});
  Mistake([&] { nn::dropout(b, x, 1); }).says({"dropout", "[0, 1)"});
  Mistake([&] { nn::mlp(b, x, 0); }).says({"mlp", "hidden"});
  Mistake([&] { nn::rotary(b, x); }).says({"rotary", "[2,3,8]"});
  Mistake([&] { nn::selfAttention(b, x, {.heads = 3}); }).says({"heads", "[2,3,8]"});
  Mistake([&] { nn::selfAttention(b, x, {.heads = 4, .kvHeads = 3}); }).says({"kvHeads"});
  Mistake([&] { nn::crossAttention(b, x, row); }).says({"context", "[5]"});
}

TEST_F(Errors, AFailureDeepInsideALayerStillNamesTheUsersLine) {
  const Scope b = s / "block" / 0;
  Mistake([&] { nn::selfAttention(b, x, {.mask = row > 0}); }).says({"[5]", "inside block/0"});
  Mistake([&] { nn::internLmLayer(b, x, {.heads = 8}); }).says({"rotary", "inside block/0"});
}

TEST_F(Errors, ANameOrPathServesOnce) {
  nn::linear(s / "layer", x, 4);
  nn::dropout(s / "drop", x, 0.5);
  g.output("y", x);
  Mistake([&] { nn::linear(s / "layer", x, 4); }).says({"layer/weight"});
  Mistake([&] { nn::dropout(s / "drop", x, 0.5); }).says({"drop"});
  Mistake([&] { g.input("x", f32, {1}); }).says({"'x'"});
  Mistake([&] { g.output("y", row); }).says({"'y'"});
}

TEST_F(Errors, TensorsMustExistHoldElementsAndBelongToTheGraph) {
  const Tensor foreign = Graph().input("x", f32, {5});
  Mistake([&] { row + foreign; }).says({"graph"});
  Mistake([&] { g.output("y", foreign); }).says({"graph"});
  Mistake([&] { row + Tensor(); }).says({"tensor"});
  Mistake([&] { nn::layerNorm(s, Tensor()); }).says({"tensor"});
  Mistake([&] { g.input("none", f32, {2, 0}); }).says({"[2,0]"});
  Mistake([&] { slice(x, 0, 1, 1); }).says({"[2,3,8]"});
}

TEST_F(Errors, AStepNeedsAScalarLossAndPatternsThatSelectSomething) {
  const Tensor y = nn::linear(s / "layer", x, 4);
  const Tensor loss = sum(y);
  Mistake([&] { g.minimize(y, SGD{}); }).says({"scalar", "[2,3,4]"});
  Mistake([&] { g.freeze("lair"); }).says({"lair"});
  Mistake([&] { g.parameter("layer/gain"); }).says({"layer/gain"});
  Mistake([&] { g.minimize(loss, SGD{}, {.parameters = {"lair"}}); }).says({"lair"});
}

TEST_F(Errors, TheUsersOwnRulesMustKeepShapes) {
  const Tensor w = s.parameter("w", {8}, init::ones());
  const auto wrongInit = [](const Scope& scope, const Shape&) { return scope.full({3}, 0); };
  const auto wrongSlope = [](const Tensor& gradient) { return std::vector{sum(gradient, 0)}; };
  const Optimizer wrongRule{.rule = [&](Update& update) { return sum(update.gradient, keep(0)); }};
  const Tensor state = s.state("state", w);
  Mistake([&] { s.parameter("v", {4}, wrongInit); }).says({"[3]", "[4]"});
  Mistake([&] { withDerivative(exp(x), {x}, wrongSlope); }).says({"[3,8]", "[2,3,8]"});
  Mistake([&] { g.minimize(sum(w), wrongRule, {.name = "a"}); }).says({"[1]", "[8]"});
  Mistake([&] { g.minimize(sum(w), SGD{}).assign(state, row); }).says({"[5]", "[8]"});
}

TEST_F(Errors, LeaveTheGraphUsable) {
  EXPECT_THROW(fp32([&] { return recompute([&] { return x + row; }); }), InputError);
  g.minimize(sum(nn::linear(s / "layer", row, 1)), SGD{});
  // The regions have ended: were the layer inside the fp32 one, its group would say so.
  const std::vector<GroupInfo> groups = compile(g, {.precision = bf16}).groups();
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0].name, "default");
}

TEST_F(Errors, CompileRefusesWhatItCannotBuild) {
  EXPECT_TRUE(mentions(errorOf([&] { compile(g); }), {"output"}));
  g.output("y", x);
  EXPECT_TRUE(mentions(errorOf([&] { compile(g, {.precision = i32}); }), {"precision", "i32"}));
  EXPECT_TRUE(mentions(errorOf([&] { compile(g, {.arch = "abacus"}); }), {"abacus"}));
}

} // namespace
} // namespace ingot::test
