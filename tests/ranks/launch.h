// Runs tests and tools as jobs of several ranks, on this machine and over shared memory.
//
//   TEST(Zero, MatchesOneRank) {
//     if (ranOnRanks({2, 4}))
//       return;
//     // Every rank gets here. A program of one rank runs inside each, without MPI.
//   }
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

namespace ingot::test {

struct JobResult {
  /// The launcher's exit status, which is that of the first rank that failed.
  int status = 0;
  /// All ranks' standard output, and their standard error.
  std::string out;
  std::string err;
};

/// The words that run what follows them under mpirun, which keeps its files in `folder`.
std::vector<std::string> launcher(int ranks, const std::string& folder);

/// Runs a command under mpirun.
JobResult launch(int ranks, const std::vector<std::string>& command);
/// Runs the current test alone under mpirun, for a test of how a job fails.
JobResult launchThisTest(int ranks);
/// Whether a launcher started this process.
bool isLaunched();

/// False in a rank. Otherwise it runs the current test on each of these numbers of ranks, expects
/// every rank to pass, and is true.
[[nodiscard]] bool ranOnRanks(std::initializer_list<int> counts);

} // namespace ingot::test
