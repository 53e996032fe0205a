// The token accuracy that an evaluation gives.

#include "tests/conformance/small_zoo.h"
#include "tests/support/probe.h"

namespace ingot::test {
namespace {

/// Of every three labels one is the likeliest token, one another token, and one is ignored.
void expectHalfRight(const models::ZooModel& model) {
  Graph graph;
  const models::Task task = model.declare(graph);
  graph.output("logits", task.output);
  graph.minimize(task.loss, SGD{});
  Trainer trainer(compile(graph, onTestDevice({.forwardOnly = true})), {.threads = 1});
  const int64_t vocab = model.vocabulary();
  Ids ids(model.shape().batch * model.shape().seq);
  for (int64_t i = 0; i < std::ssize(ids); ++i)
    ids[i] = static_cast<int32_t>(7 * i * i % vocab);
  const Values logits = trainer.predict({{"ids", ids}}).at("logits");
  Ids labels(ids.size(), kIgnoredLabel);
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    const auto row = std::span(logits).subspan(i * vocab, vocab);
    if (i % 3 < 2)
      labels[i] =
          static_cast<int32_t>((std::ranges::max_element(row) - row.begin() + (i % 3)) % vocab);
  }
  const Evaluation result = trainer.evaluate({{"ids", ids}, {"labels", labels}});
  EXPECT_EQ(result.labels, 2 * ids.size() / 3);
  EXPECT_EQ(result.hits, ids.size() / 3);
}

TEST(Accuracy, CountsTheLabelsThatAreTheLikeliestToken) {
  for (const char* preset : {"gpt-tiny", "gemma2-tiny"}) {
    models::ZooModel model = smallModel(preset);
    model.set("layers", "1");
    expectHalfRight(model);
  }
}

TEST(LongAccuracy, HoldsForEveryLanguageModelAndInChunks) {
  for (const std::string_view preset : smallPresets()) {
    models::ZooModel model = smallModel(preset);
    if (!model.isLanguageModel())
      continue;
    SCOPED_TRACE(preset);
    // A prediction drops no token.
    if (model.settings().contains("capacity_factor"))
      model.set("capacity_factor", "4");
    // On a GPU, a chunk is too large to simulate.
    if (!isOnGpu() && (preset == "gpt-tiny" || preset == "gemma2-tiny")) {
      model.set("vocab", "50257");
      model.set("seq", "256");
    }
    expectHalfRight(model);
  }
}

TEST(Accuracy, OfEqualLogitsTheFirstWinsAndOtherModelsHaveNone) {
  const auto evaluate = [](const char* input) {
    Graph graph;
    const Tensor table = graph.root().parameter("table", {4, 4}, init::zeros());
    graph.minimize(crossEntropy(take(table, graph.input(input, i32, {1, 4})),
                                graph.input("labels", i32, {1, 4})),
                   SGD{});
    const Ids ids = {0, 1, 2, 0};
    return Trainer(compile(graph, onTestDevice())).evaluate({{input, ids}, {"labels", ids}});
  };
  EXPECT_EQ(evaluate("ids").hits, 2);
  EXPECT_EQ(evaluate("users").labels, 0);
}

} // namespace
} // namespace ingot::test
