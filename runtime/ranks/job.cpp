#include "runtime/ranks/job.h"

#include "runtime/base/refuse.h"

#include <ingot/machine.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>
#include <thread>

namespace ingot {

namespace {

using namespace std::chrono_literals;

/// The tags of `Traffic` are higher.
constexpr int kFarewellTag = 0;
/// How long a rank that exits with an error gives the others to print their messages.
constexpr double kLastWordsSeconds = 30;

/// Never destroyed, since it says farewell while the process exits.
Job* started = nullptr;

std::optional<int> numberIn(const char* variable) {
  const char* value = std::getenv(variable);
  return value ? std::optional(static_cast<int>(std::strtol(value, nullptr, 10))) : std::nullopt;
}

/// What the launcher's variables say: 1 without a launcher, and nothing if only MPI can tell.
std::optional<int> launchedSize() {
  if (const std::optional<int> size = numberIn("OMPI_COMM_WORLD_SIZE"))
    return size;
  // Slurm's srun, and MPICH's mpiexec. SLURM_NTASKS is set in a batch script too.
  std::optional<int> size = numberIn("SLURM_STEP_NUM_TASKS");
  size = size ? size : numberIn("PMI_SIZE");
  // PMIx states no size, and srun's says nothing of a launcher that srun has started.
  const char* job = std::getenv("PMIX_NAMESPACE");
  const bool isForeign = job && !std::string_view(job).starts_with("slurm.");
  if (numberIn("PMIX_RANK") && (!size || isForeign))
    return std::nullopt;
  return std::max(size.value_or(1), 1);
}

} // namespace

int Job::expectedSize() {
  const std::optional<int> launched = launchedSize();
  return mpi::isInitialized() || !launched ? get().size() : *launched;
}

bool Job::isOnOffer() {
  return started || mpi::isInitialized() || numberIn("OMPI_COMM_WORLD_SIZE") ||
         numberIn("PMIX_RANK");
}

std::optional<int> Job::commonCores() {
  if (started)
    return started->size() > 1 ? std::optional(started->mostCores_) : std::nullopt;
  if (launchedSize() == 1 && !mpi::isInitialized())
    return std::nullopt;
  return std::min<int>(sysconf(_SC_NPROCESSORS_ONLN), kMaxThreads);
}

std::optional<uint64_t> Job::commonMemory() {
  return started && started->size() > 1 ? std::optional(started->leastMemory_) : std::nullopt;
}

Job& Job::get() {
  // A second attempt would find MPI initialised, and take it for the host's.
  static const std::exception_ptr failure = []() -> std::exception_ptr {
    try {
      started = new Job;
      return nullptr;
    } catch (const Error&) {
      return std::current_exception();
    }
  }();
  if (failure)
    std::rethrow_exception(failure);
  return *started;
}

int Job::positionOnMachine() { return started ? started->neighbours().position : 0; }

Job::Job() {
  const bool isGuest = mpi::isInitialized();
  const std::optional<int> launched = launchedSize();
  if (!isGuest && launched == 1)
    return;
  membership_ = mpi::start();
  // Without a size, all that is known is that this rank is one of them.
  const int least = launched.value_or(numberIn("PMIX_RANK").value_or(0) + 1);
  if (!isGuest && (launched ? size() != least : size() < least)) {
    mpi::finalize();
    refuse("{}{} processes were started, but Open MPI sees {}; start them with its own mpirun, or "
           "with srun --mpi=pmix",
           launched ? "" : "at least ", least, size());
  }
  ownsMpi_ = !isGuest;
  meetNeighbours();
  // A guest cannot tell when its host is done with MPI, so it says no farewell and awaits none.
  farewells_.resize(ownsMpi_ ? size() : 0);
  for (int peer = 0; peer < std::ssize(farewells_); ++peer) {
    if (peer != rank())
      farewells_[peer] = mpi::receive({}, peer, kFarewellTag);
  }
  on_exit([](int status, void* job) { static_cast<Job*>(job)->sayFarewell(status); }, this);
}

void Job::meetNeighbours() {
  struct Seat {
    std::array<char, HOST_NAME_MAX + 1> host = {};
    cpu_set_t cores = {};
    int usableCores = availableCores();
    uint64_t memory = availableMemory();
  };
  Seat mine;
  gethostname(mine.host.data(), mine.host.size() - 1);
  sched_getaffinity(0, sizeof mine.cores, &mine.cores);
  std::vector<Seat> seats(size(), mine);
  mpi::allGather(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(seats)));
  std::map<std::string_view, uint64_t> ranksOn;
  for (const Seat& seat : seats)
    ++ranksOn[seat.host.data()];
  for (int peer = 0; peer < size(); ++peer) {
    leastMemory_ = std::min(leastMemory_, seats[peer].memory / ranksOn[seats[peer].host.data()]);
    mostCores_ = std::max(mostCores_, seats[peer].usableCores);
    if (peer == rank() || seats[peer].host != mine.host)
      continue;
    cpu_set_t shared;
    CPU_AND(&shared, &mine.cores, &seats[peer].cores);
    neighbours_.position += peer < rank() ? 1 : 0;
    neighbours_.count += 1;
    neighbours_.rivals += CPU_COUNT(&shared) > 0 ? 1 : 0;
  }
}

void Job::fail(const std::string& message) {
  failure_ = message;
  throw Error(message);
}

void Job::checkHealth() const {
  if (!failure_.empty())
    throw Error(failure_);
}

bool Job::hasExited(int rank) {
  return ownsMpi_ && (!farewells_[rank] || mpi::test(farewells_[rank]));
}

bool Job::allHaveExited() {
  for (int peer = 0; peer < size(); ++peer) {
    if (!hasExited(peer))
      return false;
  }
  return true;
}

void Job::sayFarewell(int status) noexcept {
  if (getpid() != process_ || mpi::isFinalized())
    return;
  std::fflush(nullptr);
  try {
    checkHealth();
    if (!ownsMpi_)
      return;
    for (int peer = 0; peer < size(); ++peer) {
      if (peer != rank())
        mpi::send({}, peer, kFarewellTag);
    }
    // After a success the others may have any amount of work of their own left.
    for (const Patience patience(kLastWordsSeconds); !allHaveExited(); patience.pause()) {
      if (status != 0 && patience.hasRunOut())
        mpi::abort(status);
    }
    mpi::finalize();
  } catch (const std::exception&) {
    mpi::abort(status == 0 ? EXIT_FAILURE : status);
  }
}

void Patience::pause() const {
  // Some transports move a large message only while both sides poll, so naps come late.
  if (waited() < 20ms)
    std::this_thread::yield();
  else
    std::this_thread::sleep_for(isWearingThin() ? 1000us : 50us);
}

bool Patience::isWearingThin() const { return waited() > 2s; }

} // namespace ingot
