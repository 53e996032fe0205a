#pragma once

#include "codegen/backend.h"

namespace ingot::codegen::cuda {

/// A matmul's call as a product for cuBLASLt, if its types and layouts allow; without a fallback.
std::optional<format::GemmT> gemmFor(const Job& job);

} // namespace ingot::codegen::cuda
