// The algorithms of cuBLASLt's that are worth a trial.
#pragma once

#include "runtime/cuda/cublaslt.h"
#include "runtime/cuda/trial.h"

namespace ingot::cuda {

struct GemmAlgorithm {
  cublasLtMatmulAlgo_t algorithm;
  Trial::Candidate candidate;
};

/// The heuristic's offers for a sum of `depth` terms, in its order, and then the same with their
/// split-K made even or removed, where `isSupported` allows that.
std::vector<GemmAlgorithm>
algorithmsFrom(std::span<const cublasLtMatmulHeuristicResult_t> offers, int64_t depth,
               const std::function<bool(const cublasLtMatmulAlgo_t&)>& isSupported);

} // namespace ingot::cuda
