#pragma once

#include "runtime/base/refuse.h"

#include <string_view>

namespace ingot {

/// Refuses the program unless something `holds` that every compiled one has.
inline void require(bool holds, std::string_view fault, std::string_view name = {}) {
  if (!holds)
    refuse("the program is malformed: {}{}; compile it again", fault,
           name.empty() ? "" : fmt::format(" ('{}')", name));
}

} // namespace ingot
