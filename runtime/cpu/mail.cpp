#include "runtime/cpu/mail.h"

#include <algorithm>

namespace ingot::cpu {

Traffic& Mail::trafficOf(const format::Buffer& box) {
  return traffic_.try_emplace(box.offset(), Traffic::Channel::stages).first->second;
}

void Mail::copy(const format::Buffer& from, const format::Buffer& to) const {
  std::copy_n(memory_.address(from), from.size(), memory_.address(to));
}

void Mail::post(const format::Schedule& schedule, const Timetable::Action& action) {
  const auto [box, stage, isSend] = postingOf(schedule, action);
  const int peer = memberOf(pipelineOf(program_), world_.rank(), stage);
  Traffic& traffic = trafficOf(box);
  const std::span bytes(memory_.address(box), box.size());
  if (isSend)
    traffic.send(bytes, peer);
  else
    traffic.receive(bytes, peer);
  if (std::ranges::find(unfinished_, &traffic) == unfinished_.end())
    unfinished_.push_back(&traffic);
}

void Mail::unpack(const format::Schedule& schedule, const Timetable::Action& task) {
  forEachInbox(
      schedule, task,
      [&](const format::Buffer& box) { trafficOf(box).wait(world_.timeoutSeconds()); },
      [&](const auto& from, const auto& to) { copy(from, to); });
}

void Mail::pack(const format::Schedule& schedule, const Timetable::Action& task) {
  forEachOutbox(
      schedule, task,
      [&](const format::Buffer& box) { trafficOf(box).wait(world_.timeoutSeconds()); },
      [&](const auto& from, const auto& to) { copy(from, to); });
}

bool Mail::advance() {
  std::erase_if(unfinished_, [](Traffic* traffic) { return traffic->poll(); });
  return unfinished_.empty();
}

void Mail::waitForAll() {
  while (!advance())
    unfinished_.front()->wait(world_.timeoutSeconds());
}

} // namespace ingot::cpu
