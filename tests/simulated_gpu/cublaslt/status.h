// How the stand-in for cuBLASLt refuses a call.
#pragma once

#include <cublasLt.h>
#include <fmt/core.h>

#include <cstdio>
#include <string>

namespace ingot::sim::cublaslt {

struct Refusal {
  cublasStatus_t status;
  std::string reason;
};

/// For a call that is wrong.
inline void require(bool holds, std::string_view reason) {
  if (!holds)
    throw Refusal{CUBLAS_STATUS_INVALID_VALUE, std::string(reason)};
}

/// For a call that the real library has no kernel for.
inline void requireSupport(bool holds, std::string_view reason) {
  if (!holds)
    throw Refusal{CUBLAS_STATUS_NOT_SUPPORTED, std::string(reason)};
}

/// For a call that the real library may accept. No caller should recover from this status.
[[noreturn]] inline void refuseUnsimulated(std::string_view feature) {
  throw Refusal{CUBLAS_STATUS_INTERNAL_ERROR, fmt::format("{} is not simulated", feature)};
}

/// Runs the body of an exported function.
template <class Body> cublasStatus_t answer(const Body& body) {
  try {
    body();
    return CUBLAS_STATUS_SUCCESS;
  } catch (const Refusal& refusal) {
    fmt::print(stderr, "simulated cuBLASLt: {}\n", refusal.reason);
    return refusal.status;
  }
}

} // namespace ingot::sim::cublaslt
