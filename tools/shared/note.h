#pragma once

#include <fmt/core.h>
#include <ingot/ranks.h>

#include <cstdio>
#include <utility>

namespace ingot::cli {

/// Rank 0 prints and logs for all.
inline bool isSpeaker() { return speaksForJob(); }

/// A line on stderr. A run goes on if its terminal has gone away, so a failure is no error.
template <class... Args> void note(fmt::format_string<Args...> format, Args&&... args) {
  if (isSpeaker())
    std::fputs((fmt::format(format, std::forward<Args>(args)...) + '\n').c_str(), stderr);
}

} // namespace ingot::cli
