// Prints the losses of a run's first steps. Given a folder, it also saves each of them as a replay,
// from which tests/fixtures/make_examples_reference.py takes the weights and inputs for PyTorch.
#pragma once

#include <ingot/ingot.h>

#include <cstdio>
#include <string>

class FirstSteps {
public:
  FirstSteps(int argc, char** argv) : folder_(argc > 1 ? argv[1] : "") {}

  float step(ingot::Trainer& trainer, const ingot::Batch& batch, std::string_view name = {}) {
    const bool isEarly = ++count_ <= 6;
    if (isEarly && !folder_.empty())
      ingot::Replay::next(trainer, {&batch, 1}, name).save(folder_ / std::to_string(count_));
    const float loss = trainer.step(batch, name).loss;
    if (isEarly)
      std::printf("step %d: loss %.7g\n", count_, loss);
    return loss;
  }

private:
  std::filesystem::path folder_;
  int count_ = 0;
};
