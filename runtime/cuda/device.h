#pragma once

#include "runtime/device/device.h"

#include <memory>

namespace ingot::cuda {

/// Loads a verified program's kernels on the GPU and allocates its arena. The `threads` are for
/// what it offloads, and `tunes` is `TrainerOptions::tune`. Throws an InputError if this build, the
/// driver or the GPU cannot run it.
std::unique_ptr<Device> openDevice(const format::Program& program, int threads, const World& world,
                                   bool tunes);

} // namespace ingot::cuda
