#pragma once

#include "runtime/cpu/memory.h"
#include "runtime/program/schedule.h"
#include "runtime/ranks/traffic.h"
#include "runtime/ranks/world.h"

#include <map>
#include <vector>

namespace ingot::cpu {

/// The messages between a pipeline's stages. They move only within its calls, and it allocates
/// nothing once warm.
class Mail {
public:
  Mail(const format::Program& program, const Memory& memory, const World& world)
      : program_(program), memory_(memory), world_(world) {}

  /// Starts a send or a receive.
  void post(const format::Schedule& schedule, const Timetable::Action& action);
  /// Before a task: waits for its inboxes, and takes their tensors out.
  void unpack(const format::Schedule& schedule, const Timetable::Action& task);
  /// After a task: waits until its outboxes have been sent, and fills them again.
  void pack(const format::Schedule& schedule, const Timetable::Action& task);

  /// Does what can be done without waiting, and returns whether all messages have ended.
  bool advance();
  void waitForAll();

private:
  Traffic& trafficOf(const format::Buffer& box);
  void copy(const format::Buffer& from, const format::Buffer& to) const;

  const format::Program& program_;
  const Memory& memory_;
  const World& world_;
  /// By the offset of its box.
  std::map<uint64_t, Traffic> traffic_;
  std::vector<Traffic*> unfinished_;
};

} // namespace ingot::cpu
