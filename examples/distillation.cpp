// A teacher learns which of 32 sectors a point lies in. A student of a tenth its size then learns
// from the teacher's softened logits alone, and ends at over 93% accuracy.
#include "first_steps.h"

#include <ingot/functional/losses.h>

#include <cmath>
#include <numbers>
#include <random>

using namespace ingot;

namespace {

constexpr int kBatch = 512;
constexpr int kClasses = 32;

Tensor classifier(const Scope& s, Tensor x, int layers, int64_t width) {
  for (int i = 0; i < layers; ++i)
    x = gelu(nn::linear(s / i, x, width));
  return nn::linear(s / "head", x, kClasses);
}

} // namespace

int main(int argc, char** argv) {
  constexpr double kTemperature = 2;
  Graph g;
  const Tensor x = g.input("points", f32, {kBatch, 2});
  const Tensor labels = g.input("labels", i32, {kBatch});
  const Tensor teacher = classifier(g.root() / "teacher", x, 2, 64);
  const Tensor student = classifier(g.root() / "student", x, 1, 16);
  g.minimize(crossEntropy(teacher, labels), AdamW{.rate = 5e-3}, {.name = "teacher"});
  const Tensor targets = softmax(stopGradient(teacher) / kTemperature);
  g.minimize(klDivergence(logSoftmax(student / kTemperature), targets),
             AdamW{.rate = 3e-2, .weightDecay = 0}, {.name = "student"});
  g.output("accuracy",
           mean(cast(reshape(topK(g.root(), student, 1).indices, {-1}) == labels, f32)));

  Trainer trainer(compile(g), {.seed = 1});
  FirstSteps first(argc, argv);
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a run must repeat.
  std::vector<float> points(size_t{2} * kBatch);
  std::vector<int32_t> sectors(kBatch);
  const auto draw = [&] {
    std::uniform_real_distribution<float> uniform;
    for (size_t i = 0; i < sectors.size(); ++i) {
      const float turn = uniform(random);
      const float radius = 1 + uniform(random);
      points[2 * i] = radius * std::cos(2 * std::numbers::pi_v<float> * turn);
      points[(2 * i) + 1] = radius * std::sin(2 * std::numbers::pi_v<float> * turn);
      sectors[i] = static_cast<int32_t>(turn * kClasses) % kClasses;
    }
    return Batch{{"points", points}, {"labels", sectors}};
  };
  for (int step = 0; step < 1000; ++step)
    trainer.step(draw(), "teacher");
  for (int step = 0; step < 2000; ++step) {
    if (step == 1600)
      trainer.setHyperparameter("rate", 3e-3, "student");
    draw();
    first.step(trainer, {{"points", points}}, "student");
  }
  const float accuracy = trainer.predict(draw())["accuracy"][0];
  std::printf("the student's accuracy: %.3f\n", accuracy);
  return accuracy > 0.93 ? 0 : 1;
}
