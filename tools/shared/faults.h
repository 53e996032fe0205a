// What a run does about a step that was skipped.
#pragma once

#include "tools/shared/flag.h"

#include <ingot/replay.h>

#include <functional>
#include <optional>
#include <string>

namespace ingot::cli {

struct FaultFlags {
  std::optional<int> maxSkips;
  bool blame = false;
  std::string replay;

  FlagGroup group();
};

/// Says what went wrong in a step, which takes a compiler.
using Examiner = std::function<std::string(const Replay& replay)>;

/// Prints the examiner's words. Without them, or if the flags ask, it saves the step for
/// `ingot blame`, by default in the run's folder `out`. A failure here only makes a note, since it
/// must not hide the fault.
void handleFault(const std::function<Replay()>& capture, const Examiner& examiner,
                 const FaultFlags& flags, const std::string& out);

} // namespace ingot::cli
