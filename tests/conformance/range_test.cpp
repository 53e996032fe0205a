// Language models with weights of the range that published ones have, in 16 bits against f32. Small
// random weights leave every value near 1, where nothing overflows and a wrong rounding hides.

#include "tests/conformance/small_zoo.h"
#include "tests/support/probe.h"

#include <fmt/format.h>

namespace ingot::test {
namespace {

constexpr int64_t kWidth = 16;

/// Every other token carries two channels in the thousands, as the first token does in published
/// models. Two channels of each norm's gain are large, which drives activations far into their
/// tails.
void widenRange(Trainer& trainer) {
  int tables = 0;
  for (const TensorInfo& parameter : trainer.program().parameters()) {
    Values values = trainer.get(parameter.name);
    if (parameter.name.ends_with("tokens/weight")) {
      ++tables;
      const Values noise = randomValues(std::ssize(values), 1);
      values = noise;
      for (size_t row = 0; row < values.size(); row += 2 * kWidth) {
        values[row + 3] = 3000 + (500 * noise[row]);
        values[row + 10] = -1500 + (500 * noise[row + 1]);
      }
    } else if (parameter.name.ends_with("norm2/gain")) {
      values.at(3) = 20;
      values.at(6) = -10;
    } else if (parameter.name.ends_with("up/weight")) {
      for (float& value : values)
        value *= 10;
    }
    trainer.set(parameter.name, values);
  }
  ASSERT_EQ(tables, 1);
}

using Case = std::tuple<std::string_view, DType>;
class PublishedRange : public testing::TestWithParam<Case> {};

TEST_P(PublishedRange, GivesTheLogitsAndGradientsOfF32) {
  const auto [preset, precision] = GetParam();
  models::ZooModel model = smallModel(preset);
  // A tied head would turn those channels into logits in the thousands.
  if (model.settings().contains("tied_head"))
    model.set("tied_head", "false");
  Graph graph;
  const models::Task task = model.declare(graph);
  graph.output("logits", task.output);
  graph.minimize(task.loss, SGD{.rate = 0}, {.outputs = {"logits"}});
  BatchBuffer buffer;
  RandomData(task.inputs, task.ranges).read(0, buffer);

  Trainer exact(compile(graph, onTestDevice()), {.threads = 1});
  Trainer rounded(compile(graph, onTestDevice({.precision = precision})), {.threads = 1});
  widenRange(exact);
  rounded.copyParameters(exact);
  if (precision == f16)
    rounded.setHyperparameter("loss_scale", 4096);
  const StepResult expected = exact.step(buffer.batch());
  const StepResult actual = rounded.step(buffer.batch());

  // A value passes about eight roundings in each of two layers, and a gradient as many again.
  const double forward = tolerance(precision, {.roundings = 16, .terms = 64});
  const double backward = tolerance(precision, {.roundings = 32, .terms = 64});
  EXPECT_FALSE(actual.skipped);
  EXPECT_TRUE(near({actual.loss}, {expected.loss}, tolerance(precision)));
  EXPECT_LE(relativeError(rounded.output("logits"), exact.output("logits")), forward);
  for (const std::string& path : graph.parameterPaths())
    EXPECT_LE(gradientError(rounded.gradient(path), exact.gradient(path), expected.gradNorm),
              backward)
        << path;
}

std::vector<std::string_view> languageModels() {
  std::vector<std::string_view> names = smallPresets();
  std::erase_if(names, [](auto name) { return !models::ZooModel(name).isLanguageModel(); });
  return names;
}

std::string nameOf(const testing::TestParamInfo<Case>& info) {
  const auto [preset, precision] = info.param;
  return fmt::format("{}_{}", nameOfPreset({preset, 0}), toString(precision));
}

INSTANTIATE_TEST_SUITE_P(Zoo, PublishedRange,
                         testing::Combine(testing::ValuesIn(languageModels()),
                                          testing::Values(bf16, f16)),
                         nameOf);

} // namespace
} // namespace ingot::test
