// Usage: fit PROGRAM. Trains what `define` compiled, and fails unless it learns.
#include <ingot/runtime.h>

#include <cstdio>
#include <vector>

int main(int /*argc*/, char** argv) {
  const std::vector<float> x = {-1, -0.5, 0.5, 1};
  const std::vector<float> y = {0, 0.5, 1.5, 2};
  ingot::Trainer trainer(ingot::Program::load(argv[1]));
  const float before = trainer.step({{"x", x}, {"y", y}}).loss;
  float after = before;
  for (int step = 0; step < 200; ++step)
    after = trainer.step({{"x", x}, {"y", y}}).loss;
  std::printf("loss: %g before, %g after\n", before, after);
  return after < before / 20 ? 0 : 1;
}
