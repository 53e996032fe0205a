#pragma once

#include <ingot/models/zoo.h>
#include <ingot/options.h>

#include <string>

namespace ingot::cli {

/// The values of all flags of all commands.
struct Flags {
  /// `RunOptions::table` and the rows for the other members.
  OptionTable table();

  RunOptions options;
  models::ModelChoice model;
  std::string config;
  /// The positional argument, and `-o`.
  std::string input;
  std::string output;
  bool json = false;
  bool show = false;
  /// Of a printed table; 0: all.
  int rows = 20;
  DType exportType = f32;
  bool exportsAdapter = false;
  bool findCure = true;
  std::vector<std::string> logs;
  std::string reportProgram;
};

} // namespace ingot::cli
