#pragma once

#include "tests/runtime/cuda/knob.h"
#include "tests/support/scratch_folder.h"

#include <fstream>
#include <functional>
#include <map>

namespace ingot::test {

/// What the simulated GPU counts while `work` runs, by name; see its settings.h. No trainer may
/// outlive `work`.
inline std::map<std::string, int64_t> launchesOf(const std::function<void()>& work) {
  const ScratchFolder folder;
  const Knob statistics("INGOT_SIM_STATISTICS", folder.path() / "statistics");
  work();
  std::map<std::string, int64_t> counts;
  std::ifstream file(folder.path() / "statistics");
  for (std::string name, rest; std::getline(file, name, '\t') && std::getline(file, rest);)
    counts[name] += std::stoll(rest);
  return counts;
}

} // namespace ingot::test
