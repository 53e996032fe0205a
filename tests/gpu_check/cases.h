#pragma once

#include "tests/gpu_check/observation.h"

#include <ingot/graph.h>
#include <ingot/models/gpt.h>
#include <ingot/models/llama.h>

#include <functional>
#include <string>
#include <vector>

namespace ingot::gpu_check {

inline constexpr models::GptConfig kConformanceGpt = {
    .layers = 2, .heads = 2, .width = 64, .vocab = 259, .seq = 24, .batch = 2, .dropout = 0.1};

/// Without dropout, and with heads of 128 over several tiles.
inline const models::LlamaConfig kConformanceLlama = {.layers = 1,
                                                      .heads = 2,
                                                      .kvHeads = 1,
                                                      .width = 32,
                                                      .hidden = 72,
                                                      .vocab = 259,
                                                      .seq = 136,
                                                      .headSize = 128};

struct Case {
  std::string name;
  DType precision = f32;
  /// Returns the loss.
  std::function<Tensor(Graph&)> build;
  Regimen regimen = {};
};

/// Small programs that between them have every kind of kernel, at sizes that fill no tile.
std::vector<Case> conformanceCases();

/// Attention with only the options that cuDNN has.
std::vector<Case> cudnnCases();

/// Adapters on frozen layers. The sums of their gradients are `rows` long, which cuBLASLt splits.
Case adaptersCase(int64_t rows);

/// Linear layers with biases, on rows that need padding, and a stack of them as experts have.
Case fp8Case();

Case gptCase(std::string name, const models::GptConfig& config, DType precision);
Case llamaCase(std::string name, const models::LlamaConfig& config, DType precision);

} // namespace ingot::gpu_check
