#pragma once

#include "runtime/cuda/collectives.h"
#include "runtime/program/schedule.h"

#include <map>
#include <span>

namespace ingot::cuda {

/// The messages between a pipeline's stages. They travel on a stream of their own, since a receive
/// may wait for long, and outside the graphs.
class Mail {
public:
  /// All ranks make it together. It sends each message once with whatever the arena holds, since
  /// NCCL connects two ranks at their first.
  Mail(const format::Program& program, int stage, const Arena& arena, const Streams& streams,
       CUstream main, Collectives& collectives);

  /// Starts sends and receives together, after all that is on the main stream.
  void post(const format::Schedule& schedule, std::span<const Timetable::Action> actions);
  /// Before a task: has the main stream wait for its inboxes, and take their tensors out.
  void unpack(const format::Schedule& schedule, const Timetable::Action& task);
  /// After a task: has the main stream wait until its outboxes have been sent, and fill them again.
  void pack(const format::Schedule& schedule, const Timetable::Action& task);
  /// What comes later on the main stream waits for all messages.
  void rejoin() const { streams_.rejoin(stream_); }

private:
  CUevent eventOf(const format::Buffer& box);
  void await(const format::Buffer& box);
  void copy(const format::Buffer& from, const format::Buffer& to) const;

  format::RankGroup group_;
  const Arena& arena_;
  const Streams& streams_;
  CUstream main_;
  Collectives& collectives_;
  DriverHandle<CUstream> stream_ = createStream(/*isUrgent=*/true);
  /// By the offset of a box: the end of its latest message.
  std::map<uint64_t, DriverHandle<CUevent>> events_;
  std::vector<Posting> postings_;
};

/// The actions at the start of a list that run or start together: a task, or one tick's messages.
std::span<const Timetable::Action> firstTogether(std::span<const Timetable::Action> actions);

} // namespace ingot::cuda
