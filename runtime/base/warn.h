#pragma once

#include <string_view>

namespace ingot {

/// Tells the handler of <ingot/warnings.h>, if there is one.
void warn(std::string_view message);

} // namespace ingot
