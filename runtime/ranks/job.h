#pragma once

#include "runtime/ranks/mpi.h"

#include <unistd.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

/// The ranks that share a machine, this one included.
struct Neighbours {
  /// This rank's position among them.
  int position = 0;
  int count = 1;
  /// The ranks that may run on one of this rank's cores. A launcher may bind each to its own.
  int rivals = 1;
};

/// This process's place among those of its launcher, from the first use until it exits.
///
/// A rank that exits says farewell to the others, so that none waits for it in vain. If the job has
/// failed by then, the exit ends all ranks, those that are stuck too.
class Job {
public:
  /// How many ranks there are. It starts MPI only if the launcher does not say.
  static int expectedSize();
  /// Whether MPI runs, or a launcher is there for it. A scheduler's tasks alone may be no MPI job.
  static bool isOnOffer();
  /// A count of cores that is the same on all ranks and that none exceeds, for them to compile the
  /// same program with: before the job has started, the machine's. Nothing outside a job.
  static std::optional<int> commonCores();
  /// The least share that any rank has of its machine's memory, once a job has started.
  static std::optional<uint64_t> commonMemory();
  /// Starts MPI if there are several ranks. Throws an InputError if it cannot.
  static Job& get();
  /// `Neighbours::position` if the job has started, and otherwise 0.
  static int positionOnMachine();

  int rank() const { return membership_.rank; }
  int size() const { return membership_.size; }
  const Neighbours& neighbours() const { return neighbours_; }

  /// Throws an Error. The ranks are out of step for good, and so `checkHealth` throws it again.
  [[noreturn]] void fail(const std::string& message);
  void checkHealth() const;
  bool hasExited(int rank);

private:
  Job();
  void meetNeighbours();
  void sayFarewell(int status) noexcept;
  bool allHaveExited();

  mpi::Membership membership_;
  Neighbours neighbours_;
  int mostCores_ = 1;
  uint64_t leastMemory_ = UINT64_MAX;
  /// A forked child inherits the farewell, and must not say it.
  pid_t process_ = getpid();
  bool ownsMpi_ = false;
  std::string failure_;
  /// By rank: the awaited farewell, which is null once it has come.
  std::vector<mpi::Request> farewells_;
};

/// Paces a loop that polls for other ranks.
class Patience {
public:
  explicit Patience(double timeoutSeconds) : timeout_(timeoutSeconds) {}

  /// Gives the core to whoever needs it: the rank that we wait for may.
  void pause() const;
  /// Long enough for the last messages of a rank that has exited to have arrived.
  bool isWearingThin() const;
  bool hasRunOut() const { return waited() > timeout_; }

private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  Seconds waited() const { return Clock::now() - start_; }

  Seconds timeout_;
  Clock::time_point start_ = Clock::now();
};

} // namespace ingot
