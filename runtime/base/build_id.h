#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ingot {

/// Text that changes with the binary that holds Ingot, and with each loaded library whose name
/// starts with one of `libraries`.
std::string buildId(std::span<const std::string_view> libraries);
/// The same for those libraries alone.
std::string libraryId(std::string_view library);

} // namespace ingot
