#pragma once

#include <functional>
#include <stdexcept>

namespace ingot::cli {

/// Ends a run that has saved on request, and can be resumed.
class Stopped : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Runs the body of a tool's `main` and returns the exit status. What it throws goes to stderr,
/// after the name of the `tool`.
int exitStatusOf(const char* tool, const std::function<void()>& body);

} // namespace ingot::cli
