#pragma once

#include <fmt/core.h>
#include <ingot/error.h>

namespace ingot {

/// Throws an InputError with a formatted message.
template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<const Arguments&...> message,
                         const Arguments&... arguments) {
  throw InputError(fmt::format(message, arguments...));
}

} // namespace ingot
