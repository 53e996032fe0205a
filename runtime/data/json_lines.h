#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

namespace ingot {

/// Calls `onRecord` with each line's "prompt" and "completion", or with no prompt and its "text".
/// Throws an InputError that names the line for anything else but a blank one.
void readJsonLines(
    const std::filesystem::path& path,
    const std::function<void(std::string_view prompt, std::string_view text)>& onRecord);

} // namespace ingot
