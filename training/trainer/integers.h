// Converts integer tensors for a caller who has asked for floats.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace ingot {

/// Throws an InputError, which names the call to use `instead`, for an integer that no float holds.
std::vector<float> exactFloats(std::span<const int32_t> integers, std::string_view name,
                               std::string_view instead);

} // namespace ingot
