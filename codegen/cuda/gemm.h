#pragma once

#include "codegen/backend/backend.h"
#include "codegen/target/cuda.h"

namespace ingot::codegen::cuda {

/// A matmul's call as a product for cuBLASLt, if its types and layouts allow; without a fallback.
std::optional<format::GemmT> gemmFor(const Job& job);

/// The workspace that NVIDIA recommends for cuBLASLt. Its size affects which algorithm runs, so it
/// is fixed.
inline uint64_t workspaceBytes(const Target& target) {
  return (target.capability >= 90 ? 32 : 4) << 20;
}

} // namespace ingot::codegen::cuda
