// What is compared between the CPU and the GPU. The same code makes both sides' inputs.
#pragma once

#include <ingot/program.h>
#include <ingot/trainer.h>

#include <filesystem>
#include <string>
#include <vector>

namespace ingot::gpu_check {

/// How a program is trained.
struct Regimen {
  int64_t steps = 3;
  int microBatches = 2;
};

struct Observation {
  /// Of each step, and then of an evaluation.
  std::vector<float> losses;
  /// Of the first step, in the order of `Program::parameters`; of a large one, an even sample.
  std::vector<std::vector<float>> gradients;

  bool operator==(const Observation&) const = default;
};

/// A program with "ids" learns `text`, after a bad index has been refused; any other learns noise.
Observation observe(const Program& program, const Regimen& regimen,
                    const std::filesystem::path& text, const TrainerOptions& options = {});

/// How far two observations of one graph may differ, if the coarser is in this precision.
double toleranceOf(DType precision);

/// What the CPU did, and how far the GPU may be from it.
struct Expectation {
  Regimen regimen;
  double tolerance = 0;
  Observation observation;

  static Expectation load(const std::filesystem::path& file);
  void save(const std::filesystem::path& file) const;
};

} // namespace ingot::gpu_check
