// Runs a program one launch at a time, so that its buffers can be read in between. No device needs
// to know of this: the program is rewritten to have an entry for each launch.
#pragma once

#include "runtime/executor/executor.h"

#include <map>
#include <string>

namespace ingot {

/// Adds an entry for each launch. The program's own entries stay, but only take their inputs.
Program splitIntoLaunches(const Program& program);

/// As `splitIntoLaunches`, for a single process that supplies the operands of each kernel itself.
/// It has no collectives and no steps, and of the state that the host sets, only the micro-batch.
Program isolateKernels(const Program& program);

/// The launches of either kind of program.
class SingleLaunches {
public:
  explicit SingleLaunches(const Executor& executor);

  /// Returns when the launch has ended.
  void run(std::string_view entry, int64_t launch, const Settings& settings) const;
  /// The name of the launch's kernel that takes `buffer`. Empty for a product by a library.
  std::string kernelThatUses(std::string_view entry, int64_t launch,
                             const format::Buffer& buffer) const;

private:
  const Executor& executor_;
  std::map<std::string_view, int> entries_;
};

} // namespace ingot
