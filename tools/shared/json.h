// `--json`
#pragma once

#include "runtime/base/json.h"
#include "tools/shared/flag.h"

#include <fmt/core.h>

namespace ingot::cli {

inline FlagGroup jsonFlag(bool& json) {
  return {"Options",
          {{"--json", "", "Prints the results as one JSON object", toggle(json), Arity::none}}};
}

inline void printJson(const JsonOutput& results) { fmt::print("{}", jsonLine(results)); }

} // namespace ingot::cli
