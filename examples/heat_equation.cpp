// A physics-informed net solves the heat equation u_t = 0.2 u_xx on the unit square, from
// u(x, 0) = sin(pi x) and cold ends. It sees no data, and ends within 1% of the exact solution.
#include "first_steps.h"

#include <cmath>
#include <numbers>
#include <random>

using namespace ingot;

int main(int argc, char** argv) {
  constexpr int kPoints = 256;
  constexpr double kPi = std::numbers::pi;
  Graph g;
  const Tensor x = g.input("x", f32, {kPoints, 1});
  const Tensor t = g.input("t", f32, {kPoints, 1});
  Tensor h = concat({x, t}, 1);
  for (int i = 0; i < 2; ++i)
    h = tanh(nn::linear(g.root() / "hidden" / i, h, 32));
  // This form meets the initial and the boundary conditions, whatever the net gives.
  const Tensor u = sin(kPi * x) + t * x * (1 - x) * nn::linear(g.root() / "head", h, 1);

  // Each point's u depends on that point alone, so the gradient of the sum holds all the slopes.
  const std::vector<Tensor> slopes = grad(sum(u), {x, t});
  const Tensor uxx = grad(sum(slopes[0]), x);
  g.minimize(mean(square(slopes[1] - 0.2 * uxx)), AdamW{.rate = 1e-2, .weightDecay = 0});
  const Tensor exact = sin(kPi * x) * exp(-0.2 * kPi * kPi * t);
  g.output("error", sqrt(sum(square(u - exact)) / sum(square(exact))));

  Trainer trainer(compile(g), {.seed = 1});
  FirstSteps first(argc, argv);
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a run must repeat.
  std::vector<float> xs(kPoints);
  std::vector<float> ts(kPoints);
  const Batch batch = {{"x", xs}, {"t", ts}};
  for (int step = 0; step < 2000; ++step) {
    for (std::vector<float>* values : {&xs, &ts})
      for (float& value : *values)
        value = std::uniform_real_distribution<float>()(random);
    if (step == 1500)
      trainer.setHyperparameter("rate", 1e-3);
    first.step(trainer, batch);
  }
  const float error = trainer.predict(batch)["error"][0];
  std::printf("relative error: %.4f\n", error);
  return error < 0.01 ? 0 : 1;
}
