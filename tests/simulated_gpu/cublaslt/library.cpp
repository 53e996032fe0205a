// A stand-in for libcublasLt.so.13 on the simulated GPU: the handle, the heuristic and the matmul.
//
// The heuristic puts the algorithms that a caller must pass over before the one that is good, so
// every test also tests those guards. INGOT_SIM_ALGORITHMS changes the offer:
//
//   uneven        only those to pass over, of which one is good in fewer parts
//   bad           the same, but no algorithm's parts can be changed
//   awkward       only splits of 14, 5 and 3, which are right however uneven
//   none          success, with no result
//   unsupported   CUBLAS_STATUS_NOT_SUPPORTED
//   FLAW          first of all, one with a `Flaw` of descriptors.h, as `kFlaws` spells it
//   only-FLAW     that one alone
//
// INGOT_SIM_CUBLASLT_VERSION is what cublasLtGetVersion gives.

#include "tests/simulated_gpu/cublaslt/problem.h"
#include "tests/simulated_gpu/extensions.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

using namespace ingot::sim::cublaslt;

namespace {

constexpr uint64_t kUsedWorkspaceBytes = 4096;

struct Handle {
  CUcontext context;
};

CUcontext currentContext() {
  CUcontext context = nullptr;
  if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context)
    throw Refusal{CUBLAS_STATUS_NOT_INITIALIZED, "no context is current on this thread"};
  return context;
}

Problem problemOf(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                  cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d) {
  require(behind<Handle>(handle).context == currentContext(), "the handle is another context's");
  return {behind<Operation>(operation), behind<Layout>(a), behind<Layout>(b), behind<Layout>(c),
          behind<Layout>(d)};
}

std::string_view knobOfAlgorithms() {
  const char* variable = std::getenv("INGOT_SIM_ALGORITHMS");
  return variable ? variable : "";
}

const std::map<std::string_view, Flaw> kFlaws = {
    {"broken", Flaw::broken},   {"faulting", Flaw::faulting},    {"wrong", Flaw::wrong},
    {"varying", Flaw::varying}, {"adds-first", Flaw::addsFirst}, {"reads-c", Flaw::readsC},
    {"slow", Flaw::slow},       {"counts-sms", Flaw::countsSms}};

std::vector<cublasLtMatmulHeuristicResult_t> candidates(const Problem& problem,
                                                        const Preference& preference) {
  const std::string_view knob = knobOfAlgorithms();
  requireSupport(knob != "unsupported", "INGOT_SIM_ALGORITHMS is 'unsupported'");
  std::vector<cublasLtMatmulHeuristicResult_t> results;
  const auto offer = [&](Flaw flaw, int32_t splits = 1,
                         cublasLtReductionScheme_t reduction =
                             CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) {
    if (splits > 1 && (preference.reductions & reduction) == 0)
      return;
    const Algorithm algorithm = {splits, splits > 1 ? reduction : CUBLASLT_REDUCTION_SCHEME_NONE,
                                 std::min(preference.workspaceBytes, kUsedWorkspaceBytes),
                                 preference.alignments, flaw};
    auto& result = results.emplace_back();
    std::memcpy(&result.algo, &algorithm, sizeof algorithm);
    result.workspaceSize = algorithm.workspaceBytes;
  };
  if (knob == "awkward") {
    for (const int32_t splits : {14, 5, 3})
      offer(Flaw::none, splits);
  }
  constexpr std::string_view kOnly = "only-";
  const bool isAlone = knob.starts_with(kOnly);
  const auto flaw = kFlaws.find(knob.substr(isAlone ? kOnly.size() : 0));
  if (flaw != kFlaws.end())
    offer(flaw->second);
  if (knob == "none" || knob == "awkward" || (isAlone && !results.empty()))
    return results;
  const bool hasGoodOne = knob.empty() || flaw != kFlaws.end();
  require(hasGoodOne || knob == "uneven" || knob == "bad", "INGOT_SIM_ALGORITHMS is unknown");

  results.push_back({.state = CUBLAS_STATUS_NOT_SUPPORTED});
  int32_t uneven = 2;
  while (problem.k() % uneven == 0)
    ++uneven;
  offer(Flaw::unevenLoses, uneven);
  offer(Flaw::none, std::max(static_cast<int32_t>(problem.k()), 2),
        CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE);
  if (hasGoodOne)
    offer(Flaw::none);
  return results;
}

CUdeviceptr addressOf(const void* pointer) { return std::bit_cast<CUdeviceptr>(pointer); }

} // namespace

// NOLINTBEGIN(readability-identifier-naming): the parameters have the header's names.
extern "C" {

const char* cublasLtGetStatusName(cublasStatus_t status) {
  switch (status) {
  case CUBLAS_STATUS_SUCCESS:
    return "CUBLAS_STATUS_SUCCESS";
  case CUBLAS_STATUS_NOT_INITIALIZED:
    return "CUBLAS_STATUS_NOT_INITIALIZED";
  case CUBLAS_STATUS_INVALID_VALUE:
    return "CUBLAS_STATUS_INVALID_VALUE";
  case CUBLAS_STATUS_NOT_SUPPORTED:
    return "CUBLAS_STATUS_NOT_SUPPORTED";
  case CUBLAS_STATUS_EXECUTION_FAILED:
    return "CUBLAS_STATUS_EXECUTION_FAILED";
  default:
    return "CUBLAS_STATUS_INTERNAL_ERROR";
  }
}

size_t cublasLtGetVersion() {
  const char* knob = std::getenv("INGOT_SIM_CUBLASLT_VERSION");
  return knob ? std::strtoul(knob, nullptr, 10) : CUBLAS_VERSION;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* lightHandle) {
  return answer(
      [&] { *lightHandle = reinterpret_cast<cublasLtHandle_t>(new Handle{currentContext()}); });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
  return answer([&] { delete &behind<Handle>(lightHandle); });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int* returnAlgoCount) {
  return answer([&] {
    require(requestedAlgoCount > 0, "no algorithm is requested");
    const Problem problem = problemOf(lightHandle, operationDesc, Adesc, Bdesc, Cdesc, Ddesc);
    problem.check();
    const auto results = candidates(problem, behind<Preference>(preference));
    *returnAlgoCount = std::min(requestedAlgoCount, static_cast<int>(results.size()));
    std::copy_n(results.begin(), *returnAlgoCount, heuristicResultsArray);
  });
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t lightHandle,
                                       cublasLtMatmulDesc_t operationDesc,
                                       cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                       cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                       const cublasLtMatmulAlgo_t* algo,
                                       cublasLtMatmulHeuristicResult_t* result) {
  return answer([&] {
    problemOf(lightHandle, operationDesc, Adesc, Bdesc, Cdesc, Ddesc).check();
    requireSupport(knobOfAlgorithms() != "bad", "INGOT_SIM_ALGORITHMS is 'bad'");
    Algorithm algorithm;
    std::memcpy(&algorithm, &behind<const std::byte>(algo), sizeof algorithm);
    check(algorithm);
    result->workspaceSize = algorithm.workspaceBytes;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void* alpha, const void* A, cublasLtMatrixLayout_t Adesc,
                              const void* B, cublasLtMatrixLayout_t Bdesc, const void* beta,
                              const void* C, cublasLtMatrixLayout_t Cdesc, void* D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
  return answer([&] {
    Matmul matmul = {.problem = problemOf(lightHandle, computeDesc, Adesc, Bdesc, Cdesc, Ddesc),
                     .alpha = behind<const float>(alpha),
                     .beta = behind<const float>(beta),
                     .a = addressOf(A),
                     .b = addressOf(B),
                     .c = addressOf(C),
                     .d = addressOf(D),
                     .workspace = addressOf(workspace),
                     .workspaceBytes = workspaceSizeInBytes};
    // Without one the real library would ask its heuristic, which can break a capture.
    std::memcpy(&matmul.algorithm, &behind<const std::byte>(algo), sizeof matmul.algorithm);
    matmul.check();
    requireSupport(matmul.algorithm.flaw != Flaw::broken, "INGOT_SIM_ALGORITHMS is 'broken'");
    const CUresult result = ingotSimEnqueue(
        stream,
        matmul.problem.operation.smCountTarget > 0 ? "cublasLtMatmul-on-fewer-SMs"
                                                   : "cublasLtMatmul",
        [](void* closure) { static_cast<Matmul*>(closure)->run(); },
        [](void* closure) { delete static_cast<Matmul*>(closure); }, new Matmul(matmul));
    if (result != CUDA_SUCCESS)
      throw Refusal{CUBLAS_STATUS_EXECUTION_FAILED, "the stream takes no work"};
  });
}
}
// NOLINTEND(readability-identifier-naming)
