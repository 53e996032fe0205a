// REINFORCE balances a pole on a cart. One set of weights acts, an observation at a time, and
// learns from batches of 1,024 moves. Its episodes end at over 180 moves on average, of at most
// 200.
#include "first_steps.h"

#include <ingot/functional/random.h>

#include <array>
#include <cmath>
#include <random>

using namespace ingot;

namespace {

Tensor policy(const Scope& s, const Tensor& observations) {
  return nn::linear(s / "head", tanh(nn::linear(s / "hidden", observations, 32)), 2);
}

/// The cart's place and speed, and the pole's angle and spin (Barto, Sutton and Anderson, 1983).
using State = std::array<float, 4>;

State pushed(const State& state, bool toTheRight) {
  const auto [place, speed, angle, spin] = state;
  const float push =
      ((toTheRight ? 10.0F : -10.0F) + (0.05F * spin * spin * std::sin(angle))) / 1.1F;
  const float turn = ((9.8F * std::sin(angle)) - (std::cos(angle) * push)) /
                     (0.5F * ((4.0F / 3) - (std::cos(angle) * std::cos(angle) / 11)));
  return {place + (0.02F * speed), speed + (0.02F * (push - (turn * std::cos(angle) / 22))),
          angle + (0.02F * spin), spin + (0.02F * turn)};
}

} // namespace

int main(int argc, char** argv) {
  constexpr size_t kMoves = 1024;
  Graph g;
  const Scope s = g.root() / "policy";
  const Tensor logits = policy(s, g.input("observations", f32, {kMoves, 4}));
  const Tensor returns = g.input("returns", f32, {kMoves});
  const Tensor surprise = crossEntropyPerLabel(logits, g.input("actions", i32, {kMoves}));
  g.minimize(mean(surprise * (returns - mean(returns))), AdamW{.rate = 1e-2, .weightDecay = 0});
  const Tensor now = policy(s.reuse("act"), g.input("observation", f32, {1, 4}));
  g.function("act", {{"action", categorical(s / "draw", now)}});

  Trainer trainer(compile(g), {.seed = 1});
  FirstSteps first(argc, argv);
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a run must repeat.
  double length = 0;
  for (int step = 0; step < 200 && length <= 180; ++step) {
    std::vector<float> seen;
    std::vector<int32_t> actions;
    std::vector<float> rewards;
    int episodes = 0;
    for (; actions.size() < kMoves; ++episodes) {
      State state;
      for (float& value : state)
        value = std::uniform_real_distribution<float>(-0.05, 0.05)(random);
      int moves = 0;
      for (; moves < 200 && std::abs(state[0]) < 2.4 && std::abs(state[2]) < 0.21; ++moves) {
        seen.insert(seen.end(), state.begin(), state.end());
        actions.push_back(trainer.call("act", {{"observation", state}}).integers("action")[0]);
        state = pushed(state, actions.back() == 1);
      }
      // Each move earns 1, discounted by 0.98 a move; scaled to at most 1.
      for (; moves > 0; --moves)
        rewards.push_back(1 - std::pow(0.98F, static_cast<float>(moves)));
    }
    length = static_cast<double>(actions.size()) / episodes;
    seen.resize(4 * kMoves);
    actions.resize(kMoves);
    rewards.resize(kMoves);
    first.step(trainer, {{"observations", seen}, {"actions", actions}, {"returns", rewards}});
  }
  std::printf("moves in an episode: %.1f\n", length);
  return length > 180 ? 0 : 1;
}
