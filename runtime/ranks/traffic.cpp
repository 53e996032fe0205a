#include "runtime/ranks/traffic.h"

#include "runtime/ranks/job.h"

#include <fmt/core.h>
#include <ingot/error.h>
#include <ingot/types.h>

#include <algorithm>
#include <utility>

namespace ingot {

namespace {

/// MPI counts in `int`. Pieces of this size also show a waiting rank that things still move.
constexpr size_t kPieceBytes = 16_MiB;

template <class Byte> std::span<Byte> pieceOf(std::span<Byte> bytes, size_t offset) {
  return bytes.subspan(offset, std::min(kPieceBytes, bytes.size() - offset));
}

} // namespace

void Traffic::send(std::span<const std::byte> bytes, int peer) {
  Job::get().checkHealth();
  for (size_t offset = 0; offset < bytes.size(); offset += kPieceBytes)
    messages_.push_back({mpi::send(pieceOf(bytes, offset), peer, tag_), peer});
}

void Traffic::receive(std::span<std::byte> bytes, int peer) {
  Job::get().checkHealth();
  for (size_t offset = 0; offset < bytes.size(); offset += kPieceBytes)
    messages_.push_back({mpi::receive(pieceOf(bytes, offset), peer, tag_), peer});
}

bool Traffic::poll() {
  try {
    // Testing one request lets MPI advance them all.
    for (; oldest_ < messages_.size(); ++oldest_) {
      if (!mpi::test(messages_[oldest_].request))
        return false;
    }
  } catch (const Error& error) {
    fail(error.what());
  }
  messages_.clear();
  oldest_ = 0;
  return true;
}

void Traffic::wait(double timeoutSeconds) {
  Job& job = Job::get();
  Patience patience(timeoutSeconds);
  for (size_t awaited = oldest_; !poll(); patience.pause()) {
    if (std::exchange(awaited, oldest_) != oldest_)
      patience = Patience(timeoutSeconds);
    const int peer = messages_[oldest_].peer;
    if (patience.hasRunOut())
      fail(fmt::format("rank {} has waited {} s for rank {}, which has stalled or died, or waits "
                       "for one that has; if it is only slow, raise the timeout",
                       job.rank(), timeoutSeconds, peer));
    if (patience.isWearingThin() && job.hasExited(peer))
      fail(fmt::format("rank {} waits for rank {}, which has exited", job.rank(), peer));
  }
}

void Traffic::fail(const std::string& message) {
  // Their buffers are about to go.
  for (Message& abandoned : messages_)
    mpi::cancel(abandoned.request);
  messages_.clear();
  oldest_ = 0;
  Job::get().fail(message);
}

} // namespace ingot
