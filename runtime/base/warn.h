// Messages for the handlers of <ingot/warnings.h>.
#pragma once

#include <fmt/core.h>

#include <string_view>

namespace ingot {

void warn(std::string_view message);
void sendNote(std::string_view message);

template <class... Arguments>
void note(fmt::format_string<const Arguments&...> message, const Arguments&... arguments) {
  sendNote(fmt::format(message, arguments...));
}

} // namespace ingot
