// A model whose weights are held in every way there is, and what a run of it leaves behind.
#pragma once

#include "tests/support/probe.h"

#include <ingot/lora.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace ingot::test {

/// Its first values take more than one piece, and no number of ranks divides its rows.
inline const Shape kTableShape = {4099, 16};

/// The table is looked up, and is the head too. No 16-bit type holds the gain's first value, the
/// initializer of "turned" looks across elements, and an fp32 region reads "island".
inline Graph tiedModel(bool withAdapters) {
  Graph g;
  const Scope root = g.root();
  Tensor x = nn::embedding(root / "tokens", g.input("ids", i32, {1, 4}), kTableShape[0], 16);
  const auto layers = [&] { return nn::mlp(root / "mlp", x, 12); };
  x = nn::dropout(root / "drop", withAdapters ? lora({.rank = 2}, layers) : layers(), 0.25);
  const Initializer turned = [](const Scope& scope, const Shape& shape) {
    return transpose(normal(scope, shape));
  };
  x = matmul(x * root.parameter("gain", {16}, init::constant(0.3)),
             root.parameter("turned", {16, 16}, turned));
  x = fp32([&] { return nn::linear(root / "island", x, 16, {.bias = false}); });
  if (withAdapters)
    freezeAllButAdapters(g);
  g.minimize(
      crossEntropy(nn::linear(x, g.parameter("tokens/weight")), g.input("labels", i32, {1, 4})),
      AdamW{.rate = 0.01, .clip = 1});
  return g;
}

/// The losses of two more steps of two micro-batches, and then all weights.
inline Values traceOfTwoSteps(Trainer& trainer) {
  Values trace;
  train(
      trainer, RandomTokens(trainer.program(), kTableShape[0]),
      {.steps = trainer.stepsRun() + 2, .microBatches = 2, .onStep = [&](const StepReport& report) {
         EXPECT_FALSE(report.skipped);
         trace.push_back(report.loss);
       }});
  const Values weights = allWeights(trainer);
  trace.insert(trace.end(), weights.begin(), weights.end());
  return trace;
}

/// Gives every parameter values that need all of f32's bits.
inline void setAllWeights(Trainer& trainer, uint32_t seed) {
  for (const TensorInfo& parameter : trainer.program().parameters()) {
    Values values = randomValues(elementCount(parameter.shape), ++seed);
    for (float& value : values)
      value /= 3;
    trainer.set(parameter.name, values);
  }
}

inline ParameterLayout layoutOf(const Program& program, std::string_view name) {
  const std::vector<ParameterLayout> layouts = program.layouts();
  const auto found = std::ranges::find(layouts, name, &ParameterLayout::name);
  return layouts.at(found - layouts.begin());
}

/// Both tensor files of a checkpoint of one rank.
inline std::string tensorsOf(const std::filesystem::path& checkpoint) {
  std::ostringstream bytes;
  for (const char* file : {"weights.safetensors", "training.safetensors"})
    bytes << std::ifstream(checkpoint / file, std::ios::binary).rdbuf();
  EXPECT_GT(bytes.view().size(), elementCount(kTableShape) * sizeof(float));
  return bytes.str();
}

} // namespace ingot::test
