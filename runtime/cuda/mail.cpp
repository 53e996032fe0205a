#include "runtime/cuda/mail.h"

#include "runtime/base/lanes.h"
#include "runtime/program/reader.h"

namespace ingot::cuda {

Mail::Mail(const format::Program& program, int stage, const Arena& arena, const Streams& streams,
           CUstream main, Collectives& collectives)
    : stage_(stage), stages_(static_cast<int>(program.stages())), arena_(arena), streams_(streams),
      main_(main), collectives_(collectives) {
  for (const format::Entry* entry : items(program.entries())) {
    if (!entry->schedule())
      continue;
    for (const auto& action : timetableOf(program, *entry->schedule()).actionsOf(stage, 1)) {
      if (action.kind != Timetable::Action::Kind::run)
        post(*entry->schedule(), action);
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

void Mail::post(const format::Schedule& schedule, const Timetable::Action& action) {
  const Posting posting = postingOf(schedule, action);
  if (posting.stage == stage_) {
    if (!posting.isSend)
      copy(outboxOf(*schedule.messages()->Get(action.index)), posting.box);
    return;
  }
  const int lane = posting.isSend ? laneOf(stage_, posting.stage, stages_)
                                  : laneOf(posting.stage, stage_, stages_);
  if (!lanes_.contains(lane))
    lanes_.emplace(lane, createStream(/*isUrgent=*/true));
  CUstream stream = lanes_.at(lane);
  streams_.order(main_, stream);
  collectives_.enqueue(posting, lane, stream);
  driver().eventRecord(eventOf(posting.box), stream);
}

void Mail::rejoin() const {
  for (const auto& [lane, stream] : lanes_)
    streams_.rejoin(stream);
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
