#pragma once

#include <ingot/program.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace ingot {

/// Native code in a program, and what it asks of the hardware.
struct CodeInfo {
  /// "x86_64", "aarch64" or "nvptx64".
  std::string machine;
  /// What it was tuned for, such as "x86-64-v3" or "sm_90".
  std::string arch;
  /// The extensions that a CPU must have, such as "avx2".
  std::vector<std::string> features;
};

struct ProgramInfo {
  /// The version of the file format.
  int version = 0;
  /// "cpu" or "cuda".
  std::string device;
  /// One for each kind of hardware that runs a part of the program.
  std::vector<CodeInfo> code;
  /// The processes that run it together, and the groups of them that take different micro-batches.
  int ranks = 1;
  int dataRanks = 1;
  /// The first step's hyperparameters, with the values that they were compiled with.
  std::map<std::string, double, std::less<>> hyperparameters;
  /// For each input that is used as indices, such as tokens: its values must be below this.
  std::map<std::string, int64_t, std::less<>> indexLimits;
};

/// Runs none of the program's code, so it works on any machine.
ProgramInfo inspect(const Program& program);

} // namespace ingot
