#pragma once

#include <string>
#include <string_view>

namespace ingot::cli {

/// Control characters and broken UTF-8, which could upset a terminal, become '?'.
std::string printable(std::string_view text);

} // namespace ingot::cli
