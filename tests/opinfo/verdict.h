#pragma once

#include "tests/opinfo/samples.h"

namespace ingot::test {

struct Trial {
  /// Stores the inputs with their axes reversed, as after a permutation in a model.
  bool isPermuted = false;
  /// Makes constants of the inputs that have one element, which many ops treat as numbers.
  bool hasConstants = false;
  bool isCompiled = false;
};

struct Verdict {
  enum class Outcome : uint8_t { passed, refused, wrong };

  Outcome outcome = Outcome::passed;
  std::string text;
};

/// Imports the sample, and compares its results and gradients with PyTorch's.
Verdict judge(Sample sample, const Trial& trial);

} // namespace ingot::test
