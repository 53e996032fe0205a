#pragma once

#include <ingot/profile.h>

namespace ingot {

/// Fills in the total, the kinds, the kernels and the layers from the calls.
void addSums(Profile& profile);

} // namespace ingot
