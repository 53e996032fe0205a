// Training with parts of your own. One network learns how far and how high a thrown ball goes: two
// steps share its trunk, and the loss, its derivative and the optimizer are all written here. A
// running average of the weights then answers for a single throw.
#include <ingot/ingot.h>

#include <cmath>
#include <cstdio>
#include <numbers>
#include <string>
#include <vector>

using namespace ingot;

namespace {

constexpr int64_t kBatch = 64;
constexpr int kEpochs = 100;

/// Throws and their outcomes, in units where gravity is 1.
struct Throws {
  /// [count, 2]: speed and angle.
  std::vector<float> launch;
  std::vector<float> range;
  std::vector<float> height;

  void add(float speed, float angle) {
    launch.insert(launch.end(), {speed, angle});
    range.push_back(speed * speed * std::sin(2 * angle));
    height.push_back(std::pow(speed * std::sin(angle), 2.0F) / 2);
  }
};

/// A loss like x^2 / 2 near zero and like |x| far from it. The stable formula has a corner at
/// zero and a long derivative, where the true one is simply tanh.
Tensor logCosh(Tensor x) {
  const Tensor value = abs(x) + softplus(-2 * abs(x)) - std::numbers::ln2;
  return withDerivative(value, {x}, [&](Tensor g) { return std::vector{g * tanh(x)}; });
}

/// The Lion optimizer: each weight moves by the rate, against the sign of its smoothed gradient.
Tensor lion(Update& update) {
  const Tensor momentum = update.state("momentum");
  const Tensor memory = update.hyperparameter("memory", 0.99);
  update.assign(momentum, memory * momentum + (1 - memory) * update.gradient);
  const Tensor smoothed = 0.9 * momentum + 0.1 * update.gradient;
  return update.weight - update.rate * (cast(smoothed > 0, f32) - cast(smoothed < 0, f32));
}

/// "launch" [batch, 2] -> [batch, 32]
Tensor trunk(Graph& g, int64_t batch) {
  Tensor x = g.input("launch", f32, {batch, 2}) - 1;
  for (int i = 0; i < 2; ++i)
    x = silu(nn::linear(g.root() / "trunk" / i, x, 32));
  return x;
}

/// [batch, 32] -> [batch]
Tensor head(Scope s, Tensor features) { return reshape(nn::linear(s, features, 1), {-1}); }

Program compileTraining() {
  Graph g;
  const Tensor features = trunk(g, kBatch);
  // 1 for a sample, and 0 for the rows that fill up the last batch.
  const Tensor present = g.input("present", f32, {kBatch});
  const auto addStep = [&](const std::string& name) {
    const Tensor error = head(g.root() / name, features) - g.input(name, f32, {kBatch});
    return g.minimize(weightedMean(logCosh(error), present), {.rule = lion}, {.name = name});
  };
  addStep("range");
  const Step last = addStep("height");

  for (const std::string& path : g.parameterPaths()) {
    const Tensor weight = g.parameter(path);
    const Tensor average = (g.root() / "average").state(path, weight);
    last.assign(average, 0.98 * average + 0.02 * last.updated(weight));
  }
  return compile(g);
}

/// The same model for one sample, with no labels, loss or optimizer.
Program compilePrediction() {
  Graph g;
  const Tensor features = trunk(g, 1);
  for (const char* name : {"range", "height"})
    g.output(name, head(g.root() / name, features));
  return compile(g);
}

} // namespace

int main() {
  // 1000 throws: fifteen whole batches and one of 40.
  Throws throws;
  for (int speed = 0; speed < 25; ++speed)
    for (int angle = 0; angle < 40; ++angle)
      throws.add(0.5F + speed / 24.0F, angle / 26.0F);

  const Program program = compileTraining();
  const MemoryData data(
      {{"launch", throws.launch}, {"range", throws.range}, {"height", throws.height}}, program,
      {.mask = "present"});
  const int64_t batches = kEpochs * data.size();
  Trainer trainer(program,
                  {.seed = 1, .schedule = cosineSchedule({.rate = 2e-3, .steps = batches})});
  BatchBuffer buffer;
  for (int64_t index = 0; index < batches; ++index) {
    data.read(index, buffer);
    trainer.step(buffer.batch(), "range");
    trainer.step(buffer.batch(), "height");
  }

  Trainer predictor(compilePrediction());
  predictor.copyParameters(trainer, "average/");
  Throws unseen;
  unseen.add(1.23F, 0.9F);
  Outputs answer = predictor.predict({{"launch", unseen.launch}});
  const float range = answer["range"][0];
  const float height = answer["height"][0];

  std::printf("range  %.3f, truly %.3f\n", range, unseen.range[0]);
  std::printf("height %.3f, truly %.3f\n", height, unseen.height[0]);
  return std::hypot(range - unseen.range[0], height - unseen.height[0]) < 0.03 ? 0 : 1;
}
