// Random programs with `grad` and `scan`; fixtures/make_language_reference.py describes them.

#include "passes/pipeline.h"
#include "tests/conformance/oracle.h"
#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <nlohmann/json.hpp>

#include <fstream>

namespace ingot::test {
namespace {

using Json = nlohmann::json;
using Tensors = std::vector<Tensor>;
using Lists = std::map<std::string, Tensors>;

constexpr std::array kKinds = {"rows", "weights", "sequences"};
constexpr Work kWork = {.roundings = 256, .terms = 64};

class Builder {
public:
  explicit Builder(Experiment& experiment) : e_(experiment) {}

  void run(const Json& op, Lists& lists) {
    if (op["op"] == "scan") {
      runScan(op, lists);
    } else if (op["op"] == "grad") {
      const auto at = [&](const Json& place) { return lists[place[0]].at(place[1]); };
      // As with PyTorch's `materialize_grads`, an unused variable has a gradient of zero.
      const Tensor scalar = sum(sin(at(op["of"]))) + 0 * sum(stopGradient(at(op["by"])));
      lists[op["by"][0]].push_back(tanh(grad(scalar, at(op["by"])) / 2));
    } else {
      lists["rows"].push_back(rowOf(op, lists));
    }
  }

private:
  static Tensors rowsAt(const Json& positions, const Lists& lists) {
    Tensors rows;
    for (const size_t position : positions)
      rows.push_back(lists.at("rows").at(position));
    return rows;
  }

  void runScan(const Json& op, Lists& lists) {
    const auto step = [&](const Tensors& carries, const Tensor& x) {
      Lists inside = lists;
      std::ranges::copy(carries, std::back_inserter(inside["rows"]));
      inside["rows"].push_back(x);
      for (const Json& part : op["body"])
        run(part, inside);
      return std::pair(rowsAt(op["next"], inside), inside["rows"].at(op["output"]));
    };
    const auto [last, all] = scan(rowsAt(op["rows"], lists), lists["sequences"].at(op["sequence"]),
                                  step, {.reverse = op["reverse"]});
    std::ranges::copy(last, std::back_inserter(lists["rows"]));
    lists["sequences"].push_back(all);
  }

  Tensor attend(const Tensors& x, bool causal) {
    const int64_t rows = x[0].size(0);
    const int64_t size = x[0].size(1) / 2;
    const auto head = [&](const Tensor& both, int64_t first) {
      return reshape(slice(both, 1, first, first + size), {1, rows, 1, size});
    };
    const Tensor bias = reshape(slice(x[0], 1, 0, 1), {rows});
    return reshape(attention(e_.scope(), reshape(x[0], {1, rows, 2, size}), head(x[1], 0),
                             head(x[2], size), {.causal = causal, .bias = bias}),
                   x[0].shape());
  }

  Tensor rowOf(const Json& op, Lists& lists) {
    const Tensors all = rowsAt(op["rows"], lists);
    const Tensor& x = all[0];
    const Tensor image = reshape(x, {1, x.size(0), x.size(1)});
    const Tensor labels = e_.scope().iota(x.size(0));
    const Tensor w = lists["weights"].at(op.value("weight", 0));
    const auto tap = [&](const Tensor& y) { return reshape(y, {1, w.size(0), w.size(1)}); };
    const std::map<std::string, std::function<Tensor()>> ops = {
        {"tanh", [&] { return tanh(x); }},
        {"sigmoid", [&] { return sigmoid(x); }},
        {"silu", [&] { return silu(x); }},
        {"softplus", [&] { return softplus(x); }},
        {"gelu", [&] { return gelu(x); }},
        {"geluErf", [&] { return geluErf(x); }},
        {"softmax", [&] { return softmax(x); }},
        {"logSoftmax", [&] { return logSoftmax(x); }},
        {"layerNorm", [&] { return nn::layerNorm(e_.scope(), x, {.epsilon = 0.5}); }},
        {"rmsNorm", [&] { return nn::rmsNorm(e_.scope(), x, {.epsilon = 0.5}); }},
        {"groupNorm", [&] { return nn::groupNorm(e_.scope(), transpose(image, 0, 1), 2, {0.5}); }},
        {"pow", [&] { return pow(1 + x * x, 0.75); }},
        {"upsample", [&] { return averagePool(upsample(image, 2, Interpolation::linear)); }},
        {"add", [&] { return (x + all[1]) / 2; }},
        {"multiply", [&] { return x * sin(all[1]); }},
        {"attention", [&] { return attend(all, false); }},
        {"causal", [&] { return attend(all, true); }},
        {"crossEntropy",
         [&] { return x * tanh(reshape(crossEntropyPerLabel(all[1], labels), {-1, 1})); }},
        {"mean", [&] { return x * mean(lists["sequences"].at(op["sequence"]), 0); }},
        {"linear", [&] { return nn::linear(x, w, reshape(slice(w, 0, 0, 1), {-1})); }},
        {"take", [&] { return x * take(w, labels); }},
        {"convolution", [&] {
           const Tensor kernel = concat({tap(w), tap(transpose(w)), tap(w * w)}, 0) / 2;
           return convolution(image, kernel, {}, {.padding = 1});
         }}};
    return reshape(ops.at(op["op"])(), x.shape());
  }

  Experiment& e_;
};

class RandomProgram : public testing::TestWithParam<int> {
protected:
  RandomProgram() : program(Json::parse(std::ifstream("fixtures/language_reference.json"))) {
    program = Json(program.at(GetParam()));
    Lists lists;
    for (const char* kind : kKinds)
      lists[kind] = {experiment.input(program["shapes"][kind], program["inputs"][kind])};
    Builder builder(experiment);
    for (const Json& op : program["ops"])
      builder.run(op, lists);
    Tensor loss = experiment.scope().full({}, 0);
    for (const char* kind : kKinds)
      for (const Tensor& x : lists[kind])
        loss += sum(sin(x));
    experiment.observe(loss);
  }

  /// PyTorch's, under the factor that `observe` has put on the loss.
  Observation reference() const {
    const float factor = experiment.inputs().at("input3").front();
    Observation expected = {{"output/0", {program["loss"]}}};
    for (size_t i = 0; i < kKinds.size(); ++i)
      for (const float slope : program["gradients"][kKinds.at(i)])
        expected["gradient/input" + std::to_string(i)].push_back(factor * slope);
    return expected;
  }

  Json program;
  Experiment experiment;
};

TEST_P(RandomProgram, MatchesPyTorchAndTheInterpreterUnderEveryPlan) {
  const DType precision = std::array{f32, bf16, f32, f16}.at(GetParam() % 4);
  const auto stages = experiment.interpretEveryStage(precision);
  double bound = tolerance(f32, kWork);
  bool isPlanning = false;
  for (size_t i = 1; i < stages.size(); ++i) {
    SCOPED_TRACE(stages[i].first);
    bound = stages[i].first == "precision" ? tolerance(precision, kWork) : bound;
    isPlanning |= llvm::StringRef(stages[i - 1].first) == passes::kLastArithmeticPass;
    expectClose(stages[i].second, stages[i - 1].second, isPlanning ? 0 : bound);
    if (stages[i].first == "autodiff")
      expectClose(stages[i].second, reference(), bound);
  }

  const Observation compiled =
      experiment.run({.precision = precision, .verifyPasses = GetParam() % 3 == 2});
  expectClose(compiled, stages.back().second, bound);
  expectClose(compiled, reference(), bound);
  CompileOptions other = {.precision = precision, .recompute = Recompute::full};
  other.fusion = GetParam() % 3 != 0;
  if (isOnGpu() && GetParam() % 3 == 1)
    other.offload = {.gradients = true, .parameters = true, .activations = true};
  expectClose(experiment.run(other, 3), compiled, 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomProgram, testing::Range(0, 4));
INSTANTIATE_TEST_SUITE_P(LongSeeds, RandomProgram, testing::Range(4, 48));

} // namespace
} // namespace ingot::test
