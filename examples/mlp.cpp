// The smallest complete program: a multilayer perceptron tells two spirals apart.
#include <ingot/ingot.h>

#include <cmath>
#include <cstdio>
#include <numbers>
#include <vector>

using namespace ingot;

int main() {
  // The data, in ordinary vectors: points [512, 2], and the spiral that each lies on.
  std::vector<float> points;
  std::vector<int32_t> labels;
  for (int i = 0; i < 512; ++i) {
    const float radius = 0.3F + i / 256.0F;
    const float angle = 4 * radius + (i % 2) * std::numbers::pi_v<float>;
    points.insert(points.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    labels.push_back(i % 2);
  }

  // The model. Nothing is computed yet, but every shape is checked.
  Graph g;
  Tensor x = g.input("points", f32, {64, 2});
  for (int i = 0; i < 2; ++i)
    x = gelu(nn::linear(g.root() / "hidden" / i, x, 64));
  const Tensor logits = nn::linear(g.root() / "head", x, 2);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {64})), AdamW{.rate = 1e-2});

  // Forward, backward and the optimizer become one program.
  const Program program = compile(g);
  Trainer trainer(program, {.seed = 1});
  const MemoryData data({{"points", points}, {"labels", labels}}, program);
  const double before = validate(trainer, data).loss;
  train(trainer, data, {.steps = 1000});
  const double after = validate(trainer, data).loss;

  std::printf("loss: %.4f before, %.4f after\n", before, after);
  return after < 0.05 ? 0 : 1;
}
