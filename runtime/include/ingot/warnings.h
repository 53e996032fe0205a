// What costs time but changes no result, such as a GPU's matmul that cannot run on cuBLASLt.
#pragma once

#include <functional>
#include <string_view>

namespace ingot {

using WarningHandler = std::function<void(std::string_view message)>;

/// The library prints nothing, so without a handler warnings are dropped. It is called on the
/// thread that loads a program. Returns the former handler.
WarningHandler setWarningHandler(WarningHandler handler);

} // namespace ingot
