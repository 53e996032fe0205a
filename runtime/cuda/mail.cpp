#include "runtime/cuda/mail.h"

#include "runtime/program/reader.h"

#include <algorithm>

namespace ingot::cuda {

std::span<const Timetable::Action> firstTogether(std::span<const Timetable::Action> actions) {
  const Timetable::Action& first = actions.front();
  if (first.kind == Timetable::Action::Kind::run)
    return actions.first(1);
  return {actions.begin(), std::ranges::find_if(actions, [&](const Timetable::Action& action) {
            return action.tick != first.tick;
          })};
}

Mail::Mail(const format::Program& program, int stage, const Arena& arena, const Streams& streams,
           CUstream main, Collectives& collectives)
    : group_(pipelineOf(program)), arena_(arena), streams_(streams), main_(main),
      collectives_(collectives) {
  for (const format::Entry* entry : items(program.entries())) {
    if (!entry->schedule())
      continue;
    const auto actions = timetableOf(program, *entry->schedule()).actionsOf(stage, 1);
    for (std::span rest(actions); !rest.empty(); rest = rest.subspan(firstTogether(rest).size())) {
      if (rest.front().kind != Timetable::Action::Kind::run)
        post(*entry->schedule(), firstTogether(rest));
    }
  }
  rejoin();
}

CUevent Mail::eventOf(const format::Buffer& box) {
  if (!events_.contains(box.offset()))
    events_.emplace(box.offset(), createEvent(CU_EVENT_DISABLE_TIMING));
  return events_.at(box.offset());
}

void Mail::await(const format::Buffer& box) {
  driver().streamWaitEvent(main_, eventOf(box), CU_EVENT_WAIT_DEFAULT);
}

void Mail::copy(const format::Buffer& from, const format::Buffer& to) const {
  if (from.size() > 0)
    driver().memcpyDtoDAsync(arena_.address(to), arena_.address(from), from.size(), main_);
}

void Mail::post(const format::Schedule& schedule, std::span<const Timetable::Action> actions) {
  postings_.clear();
  for (const Timetable::Action& action : actions)
    postings_.push_back(postingOf(schedule, action));
  streams_.order(main_, stream_);
  collectives_.enqueue(group_, postings_, stream_);
  for (const Posting& posting : postings_)
    driver().eventRecord(eventOf(posting.box), stream_);
}

void Mail::unpack(const format::Schedule& schedule, const Timetable::Action& task) {
  forEachInbox(
      schedule, task, [&](const format::Buffer& box) { await(box); },
      [&](const auto& from, const auto& to) { copy(from, to); });
}

void Mail::pack(const format::Schedule& schedule, const Timetable::Action& task) {
  forEachOutbox(
      schedule, task, [&](const format::Buffer& box) { await(box); },
      [&](const auto& from, const auto& to) { copy(from, to); });
}

} // namespace ingot::cuda
