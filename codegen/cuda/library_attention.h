#pragma once

#include "codegen/backend/backend.h"

namespace ingot::codegen::cuda {

/// A job as a call of cuDNN's attention, if it is one; without a fallback.
std::optional<format::AttentionT> libraryAttentionFor(const Job& job);

/// The bytes of the attention workspace that the call uses.
inline uint64_t workspaceBytes(const format::AttentionT& attention) {
  return attention.workspace->offset() + attention.workspace->size();
}

} // namespace ingot::codegen::cuda
