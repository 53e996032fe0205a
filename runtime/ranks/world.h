#pragma once

#include "runtime/format/format.h"
#include "runtime/ranks/job.h"

#include <ingot/ranks.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace ingot {

/// A rank's position in its group.
inline int positionIn(const format::RankGroup& group, int rank) {
  return static_cast<int>(rank / group.stride() % group.size());
}

/// The rank at `position` in the group of `rank`.
inline int memberOf(const format::RankGroup& group, int rank, int position) {
  return rank + ((position - positionIn(group, rank)) * static_cast<int>(group.stride()));
}

/// What ranks are about to do together.
enum class Topic : uint8_t { entry = 1, step, write, save };

/// For `World::together`: a kind of call, and what tells two of that kind apart.
constexpr uint64_t topicOf(Topic topic, uint64_t detail) {
  return (detail << 8U) | static_cast<uint64_t>(topic);
}

/// The ranks that work together, and what their hosts tell each other.
///
/// All ranks must make the same calls in the same order. One that has waited for the timeout, or
/// for a rank that has exited, throws an Error that names the rank. Every later call then throws
/// too, and the process's exit ends the whole job. Only what returns a container allocates.
class World {
public:
  /// This process alone, for which every call is trivial.
  World() = default;
  /// All that the launcher started.
  static World job(double timeoutSeconds = kDefaultTimeoutSeconds);
  /// Alone for a program of one rank. Otherwise the job, or an InputError if its size is another.
  static World of(const format::Program& program, double timeoutSeconds = kDefaultTimeoutSeconds);

  int rank() const { return rank_; }
  int size() const { return size_; }
  Neighbours neighbours() const { return size_ == 1 ? Neighbours() : Job::get().neighbours(); }
  double timeoutSeconds() const { return timeoutSeconds_; }

  /// Runs `work`, which must not talk to other ranks, and waits for all. If it throws anywhere, all
  /// throw what the lowest such rank did, as an InputError or an Error. Ranks that pass different
  /// `topic`s are out of step with each other, and throw an InputError.
  template <class Work> void together(const Work& work, uint64_t topic = 0) const {
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    agree(failure, topic);
  }

  /// The greatest of all ranks' values.
  int64_t max(int64_t value) const;
  bool any(bool holds) const { return max(holds ? 1 : 0) != 0; }

  /// Part r of `all` becomes rank r's `mine`.
  void allGather(std::span<const std::byte> mine, std::span<std::byte> all) const;
  template <class Value> std::vector<Value> allGather(const Value& mine) const {
    static_assert(std::is_trivially_copyable_v<Value>);
    std::vector<Value> all(size_);
    allGather(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(all)));
    return all;
  }

  /// All ranks pass as many bytes, and get those of `root`.
  void broadcast(std::span<std::byte> bytes, int root) const;
  /// The `text` of `root`, of any length.
  std::string broadcastText(std::string text, int root) const;
  /// Copies `bytes` from one rank to another. It does nothing on any third rank.
  void pass(std::span<std::byte> bytes, int from, int to) const;

  /// Polls until `isDone`, for something that needs all ranks. `what` is for the message.
  void await(std::string_view what, const std::function<bool()>& isDone) const;
  /// Throws an Error, after which this rank is out of step with the others for good.
  [[noreturn]] void fail(const std::string& message) const;

private:
  void agree(const std::exception_ptr& failure, uint64_t topic) const;

  int rank_ = 0;
  int size_ = 1;
  double timeoutSeconds_ = kDefaultTimeoutSeconds;
};

} // namespace ingot
