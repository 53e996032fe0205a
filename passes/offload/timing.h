// When transfers run. The device's kernels go on meanwhile, so each is given a few launches' time.
// This is only preference: the program writer orders the streams by the bytes that they touch.
#pragma once

#include "ir/memory_space.h"

namespace ingot::passes {

/// A transfer to the device starts this many of the device's kernels before its first user.
inline constexpr int64_t kTransferLead = 4;
/// What a transfer or a kernel on the host reads keeps its bytes for this many more launches.
inline constexpr int64_t kTransferLag = 8;

/// Numbers an entry point's ops by how many of the device's fusions come before each.
llvm::DenseMap<mlir::Operation*, int64_t> kernelsBefore(ir::Function entry);

/// Needs fusions, and leaves the entry point in an order that respects its values.
void prefetchFromHost(ir::Function entry);

} // namespace ingot::passes
