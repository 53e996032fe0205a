#include "runtime/ranks/world.h"

#include "runtime/base/refuse.h"
#include "runtime/ranks/job.h"
#include "runtime/ranks/traffic.h"

#include <algorithm>

namespace ingot {

namespace {

enum class Outcome : uint8_t { success, refusal, failure };

/// What a rank says when all must agree.
struct Ballot {
  /// A value, or a topic.
  uint64_t word = 0;
  Outcome outcome = Outcome::success;
};

Traffic& traffic() {
  static auto* const host = new Traffic(Traffic::Channel::host);
  return *host;
}

/// All ranks' ballots, until the next call.
std::span<const Ballot> vote(const World& world, const Ballot& mine) {
  static auto* const ballots = new std::vector<Ballot>(Job::get().size());
  world.allGather(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(*ballots)));
  return *ballots;
}

Outcome classify(const std::exception_ptr& failure, std::string& message) {
  try {
    if (failure)
      std::rethrow_exception(failure);
    return Outcome::success;
  } catch (const InputError& error) {
    message = error.what();
    return Outcome::refusal;
  } catch (const std::exception& error) {
    message = error.what();
  } catch (...) {
    message = "an exception of an unknown type";
  }
  return Outcome::failure;
}

void checkTimeout(double seconds) {
  if (!(seconds > 0))
    refuse("the timeout must be more than 0 seconds, not {}", seconds);
}

} // namespace

World World::job(double timeoutSeconds) {
  checkTimeout(timeoutSeconds);
  World world;
  world.rank_ = Job::get().rank();
  world.size_ = Job::get().size();
  world.timeoutSeconds_ = timeoutSeconds;
  return world;
}

World World::of(const format::Program& program, double timeoutSeconds) {
  checkTimeout(timeoutSeconds);
  World world = program.ranks() == 1 ? World() : job(timeoutSeconds);
  world.timeoutSeconds_ = timeoutSeconds;
  if (world.size() != static_cast<int>(program.ranks()))
    refuse("the program is for {0} ranks, but the job has {1}; start it with `mpirun -n {0}`, or "
           "compile it for {1}",
           program.ranks(), world.size());
  return world;
}

void World::agree(const std::exception_ptr& failure, uint64_t topic) const {
  if (size_ == 1) {
    if (failure)
      std::rethrow_exception(failure);
    return;
  }
  std::string message;
  const std::span<const Ballot> ballots = vote(*this, {topic, classify(failure, message)});
  const auto hasFailed = [](const Ballot& ballot) { return ballot.outcome != Outcome::success; };
  if (const auto first = std::ranges::find_if(ballots, hasFailed); first != ballots.end()) {
    const auto culprit = static_cast<int>(first - ballots.begin());
    message = broadcastText(message, culprit);
    if (!std::ranges::all_of(ballots, hasFailed))
      message += fmt::format(" (on rank {})", culprit);
    if (first->outcome == Outcome::refusal)
      throw InputError(message);
    throw Error(message);
  }
  for (int rank = 1; rank < size_; ++rank) {
    if (ballots[rank].word != ballots[0].word)
      refuse("ranks 0 and {} are out of step; all must make the same calls in the same order, and "
             "give a step as many micro-batches",
             rank);
  }
}

int64_t World::max(int64_t value) const {
  if (size_ > 1) {
    for (const Ballot& ballot : vote(*this, {static_cast<uint64_t>(value)}))
      value = std::max(value, static_cast<int64_t>(ballot.word));
  }
  return value;
}

void World::allGather(std::span<const std::byte> mine, std::span<std::byte> all) const {
  const auto partOf = [&](int rank) { return all.subspan(rank * mine.size(), mine.size()); };
  std::ranges::copy(mine, partOf(rank_).begin());
  if (size_ == 1)
    return;
  for (int distance = 1; distance < size_; ++distance) {
    const int peer = (rank_ + distance) % size_;
    traffic().receive(partOf(peer), peer);
    traffic().send(mine, peer);
  }
  traffic().wait(timeoutSeconds_);
}

void World::broadcast(std::span<std::byte> bytes, int root) const {
  // The number of ranks that have the bytes doubles in each round.
  for (int informed = 1; informed < size_; informed *= 2) {
    const int from = (rank_ - root + size_) % size_ % informed;
    if (from + informed < size_)
      pass(bytes, (root + from) % size_, (root + from + informed) % size_);
  }
}

std::string World::broadcastText(std::string text, int root) const {
  uint64_t length = text.size();
  broadcast(std::as_writable_bytes(std::span(&length, 1)), root);
  text.resize(length);
  broadcast(std::as_writable_bytes(std::span(text)), root);
  return text;
}

void World::pass(std::span<std::byte> bytes, int from, int to) const {
  if (from == to || (rank_ != from && rank_ != to))
    return;
  if (rank_ == from)
    traffic().send(bytes, to);
  else
    traffic().receive(bytes, from);
  traffic().wait(timeoutSeconds_);
}

void World::await(std::string_view what, const std::function<bool()>& isDone) const {
  for (const Patience patience(timeoutSeconds_); !isDone(); patience.pause()) {
    if (patience.hasRunOut())
      fail(fmt::format("rank {} has waited {} s for {}, so another rank has stalled or died; if a "
                       "step only takes that long, raise the timeout",
                       rank_, timeoutSeconds_, what));
    if (size_ == 1)
      continue;
    Job::get().checkHealth();
    for (int peer = 0; peer < size_ && patience.isWearingThin(); ++peer) {
      if (peer != rank_ && Job::get().hasExited(peer))
        fail(fmt::format("rank {} waits for rank {}, which has exited", rank_, peer));
    }
  }
}

void World::fail(const std::string& message) const {
  if (size_ > 1)
    Job::get().fail(message);
  throw Error(message);
}

int thisRank() { return Job::get().rank(); }

int rankCount() { return Job::get().size(); }

bool speaksForJob() {
  try {
    return !Job::isOnOffer() || thisRank() == 0;
  } catch (const Error&) {
    return true;
  }
}

void together(const std::function<void()>& work, double timeoutSeconds) {
  World::job(timeoutSeconds).together([&] {
    if (work)
      work();
  });
}

} // namespace ingot
