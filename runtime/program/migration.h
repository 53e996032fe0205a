#pragma once

#include "runtime/format/format.h"

#include <vector>

namespace ingot {

/// A program of format 3 with the fields that format 4 has added. It keeps its version, which still
/// describes the IR that it holds. Only the FlatBuffer's structure need have been verified.
std::vector<uint8_t> migrated(const format::Program& old);

} // namespace ingot
