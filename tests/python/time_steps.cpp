// The C++ side of overhead.py. Prints the median microseconds of a step on inputs of zeros.
// Usage: time-steps PROGRAM WEIGHTS STEPS

#include <ingot/trainer.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <list>

int main(int argc, char** argv) {
  using namespace ingot;
  using Clock = std::chrono::steady_clock;
  if (argc != 4)
    return 2;
  const Program program = Program::load(argv[1]);
  Trainer trainer(program, {.threads = 1});
  trainer.loadWeights(argv[2]);

  std::list<std::vector<float>> floats;
  std::list<std::vector<int32_t>> integers;
  Batch batch;
  for (const auto& [name, dtype, shape] : program.inputs()) {
    if (dtype == f32)
      batch.emplace_back(name, floats.emplace_back(elementCount(shape)));
    else
      batch.emplace_back(name, integers.emplace_back(elementCount(shape)));
  }

  std::vector<double> times(std::stoi(argv[3]));
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    trainer.step(batch);
    time = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  std::cout << times[times.size() / 2] << "\n";
}
