#pragma once

#include "runtime/cuda/collectives.h"
#include "runtime/program/schedule.h"

#include <map>

namespace ingot::cuda {

/// The messages between a pipeline's stages. They travel on a stream for each lane, since a receive
/// may wait for long, and outside the graphs.
class Mail {
public:
  /// All ranks make it together. It sends each message once with whatever the arena holds, since
  /// NCCL connects two ranks at their first.
  Mail(const format::Program& program, int stage, const Arena& arena, const Streams& streams,
       CUstream main, Collectives& collectives);

  /// Starts a send or a receive, after all that is on the main stream.
  void post(const format::Schedule& schedule, const Timetable::Action& action);
  /// Before a task: has the main stream wait for its inboxes, and take their tensors out.
  void unpack(const format::Schedule& schedule, const Timetable::Action& task);
  /// After a task: has the main stream wait until its outboxes have been sent, and fill them again.
  void pack(const format::Schedule& schedule, const Timetable::Action& task);
  /// What comes later on the main stream waits for all messages.
  void rejoin() const;

private:
  CUevent eventOf(const format::Buffer& box);
  void await(const format::Buffer& box);
  void copy(const format::Buffer& from, const format::Buffer& to) const;

  int stage_, stages_;
  const Arena& arena_;
  const Streams& streams_;
  CUstream main_;
  Collectives& collectives_;
  std::map<int, DriverHandle<CUstream>> lanes_;
  /// By the offset of a box: the end of its latest message.
  std::map<uint64_t, DriverHandle<CUevent>> events_;
};

} // namespace ingot::cuda
