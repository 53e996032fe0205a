#pragma once

#include "tests/runtime/scratch_files.h"
#include "tests/tools/process.h"

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::test {

/// A model that compiles and steps in a moment.
inline const std::string kTinyModel =
    " --set layers=1 --set heads=2 --set width=16 --seq 8 --batch 4";

/// A JSON object's members that are numbers or booleans. A null is NaN.
using Numbers = std::map<std::string, double>;

Numbers parseNumbers(std::string_view json);
std::string parseString(std::string_view json, const std::string& key);

/// `arguments` are for `ingot`, unless they start with another tool's name.
std::string commandFor(const std::string& arguments);

/// The start of a shell command whose tools get these variables of faulty_disk.cpp.
std::string withFaultyDisk(std::string_view variables);
/// The same, with room for so many bytes in the files whose relative path starts with `path`.
std::string onFullDisk(std::string_view path, int bytes);

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs the tools as a user does, in a folder of its own that holds "text.txt" of 2,000 bytes.
class ToolTest : public testing::Test {
protected:
  ToolTest();

  /// `arguments` go through `commandFor` and the shell.
  Outcome run(const std::string& arguments) const;
  Outcome shell(const std::string& command) const;
  /// These do not wait. The output goes to ".started.out" and ".started.err".
  Process start(const std::string& arguments) const;
  Process startShell(const std::string& command) const;
  /// Fails the test unless the status is 0.
  Outcome succeed(const std::string& arguments) const;
  /// What reaches a terminal of so many columns that stands in for stderr.
  std::string runOnTerminal(const std::string& arguments, int columns) const;
  /// Expects status 2, no result, and a single line that holds `message`.
  void expectRefused(const std::string& arguments, const std::string& message) const;

  std::vector<Numbers> readWholeLog(std::string_view name) const;
  /// From the first step on.
  std::vector<Numbers> readLog(std::string_view name) const;
  /// The log without its timings: what must be the same, bit for bit, however a run was made.
  std::vector<Numbers> readResults(std::string_view log) const;
  /// Of the newest checkpoint in the folder `run`, and each tensor's bytes.
  std::vector<std::filesystem::path> tensorFiles(std::string_view run) const;
  std::map<std::string, std::string> readTensors(std::string_view run) const;

  ScratchFiles folder;

private:
  std::string inFolder(const std::string& command, std::string_view stem) const;
};

} // namespace ingot::test
