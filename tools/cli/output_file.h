// What to ask of a file that a run will write only at its end.
#pragma once

#include <filesystem>
#include <string_view>

namespace ingot::cli {

bool isWritable(const std::filesystem::path& file);
/// Whether it holds something that does not begin with `start`.
bool holdsOtherThan(const std::filesystem::path& file, std::string_view start);
/// Neither need exist. An empty name is no file.
bool isSameFile(const std::filesystem::path& a, const std::filesystem::path& b);

} // namespace ingot::cli
