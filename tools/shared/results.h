// Results go to stdout, as text or as one JSON object. Rank 0 prints for all.
#pragma once

#include "runtime/base/json.h"
#include "runtime/base/unicode.h"
#include "tools/shared/flags.h"

#include <fmt/core.h>

namespace ingot::cli {

inline void printResults(const Flags& flags, const JsonOutput& json, const std::string& text) {
  if (speaksForJob())
    fmt::print("{}", flags.json ? jsonLine(json) : printable(text));
}

} // namespace ingot::cli
