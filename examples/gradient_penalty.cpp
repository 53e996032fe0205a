// A Wasserstein GAN with a gradient penalty learns a Gaussian in the plane. The mean and the
// standard deviation of its samples end within 0.15 of the data's, in both coordinates.
#include "first_steps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

using namespace ingot;

namespace {

Tensor perceptron(const Scope& s, const Tensor& x, int64_t outputs) {
  return nn::linear(s / "out", silu(nn::linear(s / "in", x, 32)), outputs);
}

} // namespace

int main(int argc, char** argv) {
  constexpr int kBatch = 256;
  constexpr std::array<float, 2> kMean = {2, -1};
  constexpr std::array<float, 2> kDeviation = {0.5, 1.5};
  Graph g;
  const Tensor real = g.input("real", f32, {kBatch, 2});
  const Tensor fake = perceptron(g.root() / "generator", g.input("noise", f32, {kBatch, 2}), 2);
  const auto critic = [&](const char* use, const Tensor& x) {
    return perceptron((g.root() / use).sharing(g.root() / "critic"), x, 1);
  };

  // The critic's slope should be at most 1 between the two distributions.
  const Tensor between = real + g.input("mix", f32, {kBatch, 1}) * (fake - real);
  const Tensor slope = sqrt(sum(square(grad(sum(critic("between", between)), between)), 1));
  const Tensor score = mean(critic("fake", fake));
  const AdamW adam = {.rate = 3e-3, .beta1 = 0.5, .beta2 = 0.9, .weightDecay = 0};
  g.minimize(score - mean(critic("real", real)) + 10 * mean(square(relu(slope - 1))), adam,
             {.name = "critic", .parameters = {"critic"}});
  g.minimize(-score, adam, {.name = "generator", .parameters = {"generator"}});
  g.output("mean", mean(fake, 0));
  g.output("deviation", sqrt(mean(square(fake - mean(fake, 0)), 0)));

  Trainer trainer(compile(g), {.seed = 1});
  FirstSteps first(argc, argv);
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a run must repeat.
  std::normal_distribution<float> gaussian;
  std::vector<float> reals(size_t{2} * kBatch);
  std::vector<float> noise(reals.size());
  std::vector<float> mix(kBatch);
  const auto draw = [&] {
    for (size_t i = 0; i < reals.size(); ++i) {
      reals[i] = kMean.at(i % 2) + (kDeviation.at(i % 2) * gaussian(random));
      noise[i] = gaussian(random);
      mix[i / 2] = std::uniform_real_distribution<float>()(random);
    }
  };
  constexpr int kRounds = 2000;
  for (int round = 0; round < kRounds; ++round) {
    for (int i = 0; i < 4; ++i) {
      draw();
      first.step(trainer, {{"real", reals}, {"noise", noise}, {"mix", mix}}, "critic");
    }
    trainer.setHyperparameter("rate", 3e-3 * (kRounds - round) / kRounds, "generator");
    first.step(trainer, {{"noise", noise}}, "generator");
  }

  // The averages of the errors over 16 batches.
  std::array<float, 4> errors = {};
  for (int batch = 0; batch < 16; ++batch) {
    draw();
    Outputs seen = trainer.predict({{"noise", noise}});
    for (size_t i = 0; i < 2; ++i) {
      errors.at(i) += (seen["mean"][i] - kMean.at(i)) / 16;
      errors.at(2 + i) += (seen["deviation"][i] - kDeviation.at(i)) / 16;
    }
  }
  const float worst = std::abs(std::ranges::max(errors, {}, [](float x) { return std::abs(x); }));
  std::printf("largest error of a mean or a deviation: %.3f\n", worst);
  return worst < 0.15 ? 0 : 1;
}
