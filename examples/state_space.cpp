// A selective state-space layer, as in Mamba, remembers the latest of some rare tokens through long
// stretches of others. It ends at over 99% accuracy on sequences of 128.
#include "first_steps.h"

#include <random>

using namespace ingot;

namespace {

/// x is [batch, time, width]. Each channel has `states` states, and each token decides how much of
/// them to replace.
Tensor selectiveScan(const Scope& s, const Tensor& x, int64_t states) {
  const int64_t batch = x.size(0);
  const Tensor decay = -exp(s.parameter("decay", {x.size(2), states}, init::normal(0.5)));
  const Tensor step = softplus(nn::linear(s / "step", x, x.size(2)) - 2);
  const std::array inputs = {x, step, nn::linear(s / "write", x, states),
                             nn::linear(s / "read", x, states)};
  const auto advance = [&](Tensor h, const std::array<Tensor, 4>& now) {
    const auto& [input, dt, write, read] = now;
    h = exp(reshape(dt, {batch, -1, 1}) * decay) * h +
        reshape(dt * input, {batch, -1, 1}) * reshape(write, {batch, 1, states});
    return std::pair(h, sum(h * reshape(read, {batch, 1, states}), -1));
  };
  return scan(s.full({batch, x.size(2), states}, 0), inputs, advance, {.axis = 1}).second;
}

} // namespace

int main(int argc, char** argv) {
  constexpr int kBatch = 16;
  constexpr int kTime = 128;
  constexpr int kRare = 8;
  Graph g;
  const Tensor ids = g.input("ids", i32, {kBatch, kTime});
  const Tensor labels = g.input("labels", i32, {kBatch, kTime});
  const Tensor x = nn::embedding(g.root() / "tokens", ids, int64_t{2} * kRare, 16, {.initStd = 1});
  const Tensor y = nn::rmsNorm(g.root() / "norm", selectiveScan(g.root() / "ssm", x, 4));
  const Tensor logits = nn::linear(g.root() / "head", y, kRare);
  g.minimize(crossEntropy(logits, labels), AdamW{.rate = 2e-2, .weightDecay = 0});
  g.output("accuracy",
           mean(cast(reshape(topK(g.root(), logits, 1).indices, labels.shape()) == labels, f32)));

  Trainer trainer(compile(g), {.seed = 1});
  FirstSteps first(argc, argv);
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a run must repeat.
  std::vector<int32_t> tokens(size_t{kBatch} * kTime);
  std::vector<int32_t> latest(tokens.size());
  const Batch batch = {{"ids", tokens}, {"labels", latest}};
  for (int step = 0; step <= 500; ++step) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      const bool isRare = i % kTime == 0 || random() % 16 == 0;
      tokens[i] = static_cast<int32_t>(random() % kRare) + (isRare ? 0 : kRare);
      latest[i] = isRare ? tokens[i] : latest[i - 1];
    }
    if (step < 500)
      first.step(trainer, batch);
  }
  const float accuracy = trainer.predict(batch)["accuracy"][0];
  std::printf("accuracy on new sequences: %.4f\n", accuracy);
  return accuracy > 0.99 ? 0 : 1;
}
