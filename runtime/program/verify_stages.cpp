#include "runtime/program/verify_stages.h"

#include "runtime/program/reader.h"
#include "runtime/program/require.h"
#include "runtime/program/schedule.h"

#include <utility>

namespace ingot {

namespace {

constexpr uint32_t kMostStages = 256;
constexpr std::string_view kDeadlock = "its sends and receives could deadlock: ";

class ScheduleVerifier {
public:
  ScheduleVerifier(const format::Program& program, const format::Entry& entry)
      : program_(program), entry_(entry), schedule_(*entry.schedule()), name_(text(entry.name())),
        table_(timetableOf(program, schedule_)),
        bytes_(program.spaces()->Get(0)->state_bytes() +
               program.spaces()->Get(0)->transient_bytes()) {}

  void verify() const {
    require(items(entry_.commands()).size() == 0 && items(entry_.checks()).size() == 0 &&
                items(schedule_.slots()).size() == program_.stages(),
            "a schedule does not fit its entry point", name_);
    const std::string fault = table_.fault();
    require(fault.empty(), std::string(kDeadlock) + fault, name_);
    for (int stage = 0; stage < table_.stages; ++stage) {
      const format::Slots& slots = *schedule_.slots()->Get(stage);
      require(std::cmp_greater_equal(slots.count(), table_.slotsOf(stage)),
              "a stage has too few slots for its micro-batches", name_);
      require(slots.size() % format::kAlignment == 0, "a slot is misaligned", name_);
      verifyRoom(slots.offset(), slots.size(), slots.count());
    }
    for (const format::Task* task : items(schedule_.tasks()))
      verifyTask(*task);
    for (int stage = 0; stage < table_.stages; ++stage)
      verifyOutputs(stage);
    for (int index = 0; index < std::ssize(table_.messages); ++index)
      verifyMessage(index);
  }

private:
  void verifyRoom(uint64_t offset, uint64_t size, uint64_t count) const {
    require(offset <= bytes_ && (size == 0 || count <= (bytes_ - offset) / size),
            "a buffer lies outside its space", name_);
  }

  /// For a buffer that the runtime itself reads or writes, in any of the stage's slots.
  void verifyInSlots(const format::Buffer& buffer, uint32_t stage) const {
    const format::Slots* slots = schedule_.slots()->Get(stage);
    require(buffer.space() == 0, "a buffer lies outside its space", name_);
    verifyRoom(buffer.offset(), buffer.size(), 1);
    require(StageSlot{slots, 1}.displacementOf(buffer) == 0 ||
                buffer.offset() + buffer.size() <= slots->offset() + slots->size(),
            "a buffer lies partly in a slot", name_);
  }

  void verifyTask(const format::Task& task) const {
    require(task.entry() < program_.entries()->size() &&
                !program_.entries()->Get(task.entry())->schedule(),
            "a task has no entry point of its own", name_);
    const format::Entry& entry = *program_.entries()->Get(task.entry());
    for (const format::Tensor* input : items(entry.inputs())) {
      bool isKnown = false;
      for (const format::Tensor* other : items(entry_.inputs()))
        isKnown |= text(other->name()) == text(input->name()) &&
                   other->element() == input->element() &&
                   shapeOf(other->shape()) == shapeOf(input->shape());
      require(isKnown, "a task has an input that its entry point lacks", name_);
      verifyInSlots(*input->buffer(), task.stage());
    }
    for (const format::Tensor* output : items(entry.outputs()))
      verifyInSlots(*output->buffer(), task.stage());
    for (const format::IndexCheck* check : items(entry.checks())) {
      verifyInSlots(*check->position(), task.stage());
      verifyInSlots(*check->value(), task.stage());
    }
    // Ranks of other stages would never join a collective.
    for (const format::Command* command : items(entry.commands())) {
      const format::Collective* collective = command->action_as_Collective();
      const format::RankGroup* group = collective ? collective->group() : nullptr;
      require(!group || pipelineOf(program_).stride() % (group->stride() * group->size()) == 0,
              std::string(kDeadlock) + "a collective spans stages", name_);
    }
  }

  void verifyOutputs(int stage) const {
    size_t earlier = 0;
    size_t last = 0;
    forEachTask(program_, entry_, stage, [&](const format::Entry& task) {
      earlier += std::exchange(last, items(task.outputs()).size());
    });
    require(earlier == 0 && last == items(entry_.outputs()).size(),
            "a stage's last task lacks the outputs", name_);
  }

  void verifyMessage(int index) const {
    const format::Message& message = *schedule_.messages()->Get(index);
    require(std::cmp_greater_equal(message.inboxes(), table_.inboxesOf(index)),
            std::string(kDeadlock) + "a message has too few inboxes", name_);
    uint64_t bytes = 0;
    for (const format::Transfer* tensor : items(message.tensors())) {
      require(tensor->from().size() == tensor->to().size(),
              std::string(kDeadlock) + "the two ends of a message differ in size", name_);
      verifyInSlots(tensor->from(), table_.tasks[message.from()].stage);
      verifyInSlots(tensor->to(), table_.tasks[message.to()].stage);
      verifyRoom(0, bytes += tensor->from().size(), 1);
    }
    verifyRoom(message.outbox(), boxBytes(bytes), 1);
    verifyRoom(message.inbox(), boxBytes(bytes), message.inboxes());
  }

  const format::Program& program_;
  const format::Entry& entry_;
  const format::Schedule& schedule_;
  std::string_view name_;
  Timetable table_;
  uint64_t bytes_;
};

} // namespace

void verifyStages(const format::Program& program) {
  require(program.stages() > 0 && program.stages() <= kMostStages &&
              program.ranks() % program.stages() == 0,
          "its stages do not divide its ranks");
  for (const format::State* state : items(program.states())) {
    for (const uint32_t stage : items(state->stages()))
      require(stage < program.stages(), "a state's stage does not exist",
              text(state->tensor()->name()));
  }
  for (const format::Entry* entry : items(program.entries())) {
    require(!entry->schedule() || program.stages() > 1, "a program of one stage has a schedule");
    if (entry->schedule())
      ScheduleVerifier(program, *entry).verify();
  }
}

} // namespace ingot
