// The values of a planned module, where the memory plan has put them on a device.
#pragma once

#include "ir/element_types.h"

#include <cstddef>
#include <vector>

namespace ingot {
class Device;
} // namespace ingot

namespace ingot::detail {

/// The value's elements in row-major order, also if it is a piece of a concat.
std::vector<std::byte> download(Device& device, mlir::Value value);
/// The value must have a buffer to itself, as every operand of a kernel has.
void upload(Device& device, mlir::Value value, const std::vector<std::byte>& bytes);

} // namespace ingot::detail
