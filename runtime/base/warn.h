// Messages for the handlers of <ingot/warnings.h>.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace ingot {

void warn(std::string_view message);
void sendNote(std::string_view message);

/// While it lives, this thread's warnings go into `messages`, and not to the handler.
class HeldWarnings {
public:
  explicit HeldWarnings(std::vector<std::string>& messages);
  HeldWarnings(const HeldWarnings&) = delete;
  HeldWarnings& operator=(const HeldWarnings&) = delete;
  ~HeldWarnings();

private:
  std::vector<std::string>* outer_;
};

template <class... Arguments>
void note(fmt::format_string<const Arguments&...> message, const Arguments&... arguments) {
  sendNote(fmt::format(message, arguments...));
}

} // namespace ingot
