#include "runtime/cuda/gemm_algorithms.h"

#include <fmt/core.h>

#include <algorithm>

namespace ingot::cuda {

namespace {

/// Since CUDA 12.6.3 this algorithm can be wrong when its split-K is uneven (NVIDIA's bug 6580689).
/// A trial might not show that.
constexpr int32_t kWrongWhenUneven = 66;

/// 0 if the algorithm has no such attribute.
template <class Value>
Value get(const cublasLtMatmulAlgo_t& algorithm, cublasLtMatmulAlgoConfigAttributes_t attribute) {
  Value value = 0;
  size_t written = 0;
  const cublasStatus_t status =
      cublasLt().algorithmGet.attempt(&algorithm, attribute, &value, sizeof value, &written);
  return status == CUBLAS_STATUS_SUCCESS ? value : 0;
}

int32_t splitsOf(const cublasLtMatmulAlgo_t& algorithm) {
  return std::max(get<int32_t>(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM), 1);
}

/// Its id, and each of its settings that is not the default.
std::string nameOf(const cublasLtMatmulAlgo_t& algorithm) {
  const int32_t splits = splitsOf(algorithm);
  const std::pair<const char*, uint32_t> settings[] = {
      {"tile", get<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_TILE_ID)},
      {"stages", get<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_STAGES_ID)},
      {"splits", splits > 1 ? splits : 0},
      {"reduction", get<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME)},
      {"swizzle", get<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING)},
      {"option", get<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION)},
      {"inner", get<uint16_t>(algorithm, CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID)},
      {"cluster", get<uint16_t>(algorithm, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID)}};
  std::string name = fmt::format("algorithm {}", get<int32_t>(algorithm, CUBLASLT_ALGO_CONFIG_ID));
  for (const auto& [setting, value] : settings) {
    if (value != 0)
      name += fmt::format(" {}={}", setting, value);
  }
  return name;
}

cublasLtMatmulAlgo_t withSplits(cublasLtMatmulAlgo_t algorithm, int32_t splits) {
  set<int32_t>(cublasLt().algorithmSet, &algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, splits);
  if (splits == 1)
    set<uint32_t>(cublasLt().algorithmSet, &algorithm, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME,
                  CUBLASLT_REDUCTION_SCHEME_NONE);
  return algorithm;
}

} // namespace

std::vector<GemmAlgorithm>
algorithmsFrom(std::span<const cublasLtMatmulHeuristicResult_t> offers, int64_t depth,
               const std::function<bool(const cublasLtMatmulAlgo_t&)>& isSupported) {
  std::vector<GemmAlgorithm> algorithms;
  const auto add = [&](const cublasLtMatmulAlgo_t& algorithm, std::string remark) {
    std::string name = nameOf(algorithm);
    if (std::ranges::none_of(algorithms,
                             [&](const auto& known) { return known.candidate.name == name; }))
      algorithms.push_back({algorithm, {std::move(name), std::move(remark)}});
  };
  std::vector<cublasLtMatmulAlgo_t> offered;
  for (const cublasLtMatmulHeuristicResult_t& offer : offers) {
    if (offer.state != CUBLAS_STATUS_SUCCESS)
      continue;
    offered.push_back(offer.algo);
    if (depth % splitsOf(offer.algo) == 0 ||
        get<int32_t>(offer.algo, CUBLASLT_ALGO_CONFIG_ID) != kWrongWhenUneven)
      add(offer.algo, "");
  }
  for (const bool keepsSplit : {true, false}) {
    for (const cublasLtMatmulAlgo_t& algorithm : offered) {
      const int32_t own = splitsOf(algorithm);
      int32_t splits = keepsSplit ? own : 1;
      while (depth % splits != 0)
        --splits;
      if (splits == own)
        continue;
      if (const cublasLtMatmulAlgo_t altered = withSplits(algorithm, splits); isSupported(altered))
        add(altered, fmt::format("its {}split-K of {} was changed to {}",
                                 depth % own != 0 ? "uneven " : "", own, splits));
    }
  }
  return algorithms;
}

} // namespace ingot::cuda
