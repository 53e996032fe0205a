// Takes the place of mpi.cpp in a build without Open MPI.

#include "runtime/base/refuse.h"
#include "runtime/ranks/mpi.h"

namespace ingot::mpi {

namespace {

[[noreturn]] void refuseRanks() {
  refuse("cannot run on several ranks: this build of Ingot has no MPI; build it with Open MPI, or "
         "start one process");
}

} // namespace

bool isInitialized() { return false; }
bool isFinalized() { return false; }
Membership start() { refuseRanks(); }

void allGather(std::span<const std::byte> /*mine*/, std::span<std::byte> /*all*/) { refuseRanks(); }
Request send(std::span<const std::byte> /*bytes*/, int /*peer*/, int /*tag*/) { refuseRanks(); }
Request receive(std::span<std::byte> /*bytes*/, int /*peer*/, int /*tag*/) { refuseRanks(); }
bool test(Request& /*request*/) { refuseRanks(); }
void cancel(Request& /*request*/) noexcept {}

void finalize() noexcept {}
void abort(int /*status*/) noexcept {}

} // namespace ingot::mpi
