#pragma once

#include "runtime/device/device.h"
#include "runtime/ranks/world.h"

#include <memory>

namespace ingot::cpu {

/// Loads a verified program's kernels, allocates its arena and starts its threads.
std::unique_ptr<Device> openDevice(const format::Program& program, int threads, const World& world);

} // namespace ingot::cpu
