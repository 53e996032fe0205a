// All that the runtime asks of MPI: messages between two ranks. Its own collectives would hide who
// is late, and the non-blocking ones allocate copies of what they reduce.
#pragma once

#include <cstddef>
#include <span>

namespace ingot::mpi {

/// A message in flight, or null.
using Request = void*;

struct Membership {
  int rank = 0;
  int size = 1;
};

/// Whether the host program has initialised MPI.
bool isInitialized();
/// Loads MPI and initialises it unless the host program has. Throws an InputError if it cannot.
/// All that follows needs this to have been called, once.
Membership start();
/// Whether the host program has ended MPI.
bool isFinalized();

/// For the start alone, when all ranks are known to be there: it has no deadline.
void allGather(std::span<const std::byte> mine, std::span<std::byte> all);

/// At most INT_MAX bytes. Between two ranks, messages of one tag match in order.
Request send(std::span<const std::byte> bytes, int peer, int tag);
Request receive(std::span<std::byte> bytes, int peer, int tag);
/// Lets MPI work. Returns whether the message has ended, and then makes the request null.
bool test(Request& request);
/// Takes back a message that has not begun to arrive, and makes the request null.
void cancel(Request& request) noexcept;

/// Waits for all ranks.
void finalize() noexcept;
/// Ends every process of the job.
void abort(int status) noexcept;

} // namespace ingot::mpi
