#pragma once

#include "runtime/base/json.h"
#include "runtime/format/format.h"

#include <ingot/profile.h>

namespace ingot {

/// By `Command.stream`.
inline constexpr std::array<const char*, format::kStreams> kStreamTracks = {
    "kernels", "collectives", "to the host", "from the host", "host's kernels"};

/// As `writeTrace`, with `summary` in place of the profile's tables.
void writeEvents(const Profile& profile, JsonOutput summary, const std::filesystem::path& file);

} // namespace ingot
