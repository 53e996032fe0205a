// The order of the sources, which decides what the default validation split holds out.
#pragma once

#include <ingot/open_data.h>

namespace ingot {

/// The options with the largest source last, if the default split would otherwise take more than
/// half of the last one, and takes at most half of the largest. Nothing if the order stays.
std::optional<DataOptions> withLargestLast(DataOptions options);

/// `openData` with the sources in the order that they are named in, as release 0.1 had them.
RunData openAsNamed(const DataOptions& options, const ModelInputs& inputs, uint64_t seed);

} // namespace ingot
