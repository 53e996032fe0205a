// When tasks must start so that no kernel waits.
#pragma once

#include "passes/schedule/tasks.h"

namespace ingot::passes {

/// The schedule allows for what runs beside the kernels to take this many times its estimate.
inline constexpr double kCaution = 2;

inline double allowedSeconds(const StreamTask& task) {
  return task.isBesideKernels() ? kCaution * task.seconds : task.seconds;
}

/// Each task's start, if the kernels run in `order` without a gap. A lazy task's is the latest that
/// its users and its stream's other tasks allow, and may be negative.
std::vector<double> latestStarts(llvm::ArrayRef<StreamTask> tasks, llvm::ArrayRef<unsigned> order);

} // namespace ingot::passes
