#pragma once

#include <functional>

namespace ingot::cli {

/// Runs the body of a tool's `main` and returns the exit status. What it throws goes to stderr,
/// after the name of the `tool`.
int exitStatusOf(const char* tool, const std::function<void()>& body);

} // namespace ingot::cli
