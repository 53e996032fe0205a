// What the assembler and the simulated GPU report about kernels.
#pragma once

#include "tests/codegen/cuda/programs.h"
#include "tests/support/scratch_folder.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>

namespace ingot::test {

/// The number before `unit` in the assembler's report, or -1.
inline int64_t reported(const format::Module& module, const std::string& unit) {
  const std::string ptx = module.ptx()->str();
  const size_t end = ptx.find(" " + unit, ptx.find("// ptxas"));
  return end == std::string::npos ? -1 : std::stoll(ptx.substr(ptx.rfind(' ', end - 1)));
}

/// Each kernel is a cubin for `arch` that spills nothing and fits its shared memory.
inline void expectKernelsFit(const Program& program, const std::string& arch) {
  const std::map<std::string, int64_t> kibibytes = {
      {"sm_80", 163},  {"sm_89", 99},   {"sm_90", 227}, {"sm_90a", 227}, {"sm_100", 227},
      {"sm_103", 227}, {"sm_110", 227}, {"sm_120", 99}, {"sm_121", 99}};
  for (const format::Kernel* kernel : *contentsOf(program).kernels()) {
    SCOPED_TRACE(kernel->name()->str());
    const format::Module& module = *contentsOf(program).modules()->Get(kernel->module_());
    EXPECT_EQ(module.arch()->str(), arch);
    EXPECT_EQ(std::string(module.image()->begin(), module.image()->begin() + 4), "\177ELF");
    EXPECT_EQ(reported(module, "bytes spill stores"), 0);
    EXPECT_LE(std::max<int64_t>(reported(module, "bytes smem"), 0) + kernel->shared_bytes(),
              kibibytes.at(arch) << 10);
  }
}

/// What the simulated GPU has counted for one kernel.
struct Counts {
  double launches = 0, instructions = 0;
  /// Bytes of global memory, and those in the sectors that hold them.
  double requested = 0, touched = 0;
};

inline std::map<std::string, Counts> countsOf(const std::function<void()>& work) {
  const ScratchFolder folder;
  const std::filesystem::path statistics = folder.path() / "statistics";
  setenv("INGOT_SIM_STATISTICS", statistics.c_str(), 1);
  work();
  unsetenv("INGOT_SIM_STATISTICS");

  std::map<std::string, Counts> counts;
  std::ifstream file(statistics);
  std::string kernel;
  for (Counts own;
       file >> kernel >> own.launches >> own.instructions >> own.requested >> own.touched;)
    counts[kernel] = own;
  return counts;
}

/// Of the bytes in the sectors that each kernel touched, the share that it asked for.
inline std::map<std::string, double> coalescingOf(const std::function<void()>& work,
                                                  double leastBytes) {
  std::map<std::string, double> shares;
  for (const auto& [kernel, counts] : countsOf(work))
    if (counts.touched >= leastBytes)
      shares[kernel] = counts.requested / counts.touched;
  return shares;
}

} // namespace ingot::test
