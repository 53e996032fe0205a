#pragma once

#include <fmt/core.h>
#include <ingot/scope.h>

namespace ingot::importer {

/// Throws an InputError at the Python line of the node that is being imported.
template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<const Arguments&...> message,
                       const Arguments&... arguments) {
  CallSite(Here()).fail(fmt::format(message, arguments...));
}

[[noreturn]] inline void fail(const char* message) { CallSite(Here()).fail(message); }

} // namespace ingot::importer
