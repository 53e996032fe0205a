#pragma once

#include "runtime/base/warn.h"

#include <ingot/ranks.h>

namespace ingot::cli {

/// Rank 0 prints and logs for all.
inline bool isSpeaker() { return speaksForJob(); }

} // namespace ingot::cli
