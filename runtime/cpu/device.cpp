#include "runtime/cpu/device.h"

#include "runtime/cpu/command_list.h"
#include "runtime/profile/recorder.h"
#include "runtime/program/feeds.h"
#include "runtime/program/reader.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

namespace ingot::cpu {

namespace {

/// Copies an input in pieces, so that each thread writes about the part that it will read.
class FeedCopy final : public Job {
public:
  FeedCopy(const Feed& feed, std::byte* destination)
      : feed_(feed), destination_(destination),
        pieces_((feed.bytes.size() + kPieceBytes - 1) / kPieceBytes) {}

private:
  static constexpr size_t kPieceBytes = 128_KiB;

  std::span<const uint32_t> taskCounts() const override { return {&pieces_, 1}; }
  void runTask(size_t /*launch*/, uint32_t task, int /*thread*/) noexcept override {
    copyFeed(feed_, destination_, task * kPieceBytes, kPieceBytes);
  }

  const Feed& feed_;
  std::byte* destination_;
  uint32_t pieces_;
};

/// A program's entries, ready to run.
class Entries {
public:
  Entries(const format::Program& program, const Kernels& kernels, const Memory& memory,
          const World& world, int threads)
      : program_(program), kernels_(kernels), memory_(memory),
        stage_(stageOf(program, world.rank())), collectives_(memory, world),
        mail_(program, memory, world), pool_(threads), timelines_(threads) {
    // Which tasks a stage runs in which slots shows only at its first step.
    for (const format::Entry* entry : items(program.stages() == 1 ? program.entries() : nullptr))
      listOf(*entry, {});
  }

  Mail& mail() { return mail_; }

  /// What this rank does for so many micro-batches.
  std::span<const Timetable::Action> actionsOf(const format::Schedule& schedule,
                                               int32_t microBatches) {
    const auto [known, isNew] = actions_.try_emplace({&schedule, microBatches});
    if (isNew)
      known->second = timetableOf(program_, schedule).actionsOf(stage_, microBatches);
    return known->second;
  }

  void record(Recorder* recorder) { recorder_ = recorder; }

  void feed(const Feed& input, std::byte* destination) {
    FeedCopy copy(input, destination);
    pool_.run(copy);
  }

  void run(const format::Entry& entry, StageSlot slot) {
    listOf(entry, slot).run(mail_, recorder_ ? &timelines_ : nullptr);
    if (recorder_)
      recorder_->add(timelines_.take());
  }

private:
  CommandList& listOf(const format::Entry& entry, StageSlot slot) {
    return lists_
        .try_emplace({&entry, slot.number}, entry, kernels_, memory_, slot, pool_, collectives_)
        .first->second;
  }

  const format::Program& program_;
  const Kernels& kernels_;
  const Memory& memory_;
  int stage_;
  CollectiveStream collectives_;
  Mail mail_;
  ThreadPool pool_;
  /// By entry and slot.
  std::map<std::pair<const format::Entry*, int>, CommandList> lists_;
  std::map<std::pair<const format::Schedule*, int32_t>, std::vector<Timetable::Action>> actions_;
  Timelines timelines_;
  Recorder* recorder_ = nullptr;
};

/// Runs the whole routine in `start`, straight from the caller's inputs. It stops at a bad index,
/// unless other ranks count on it to go on.
class DirectRoutine final : public PreparedRoutine {
public:
  DirectRoutine(Routine routine, const format::Program& program, const Memory& memory,
                Entries& entries)
      : routine_(std::move(routine)), program_(program), memory_(memory), entries_(entries) {}

  void stage(std::span<const Batch> microBatches) override { staged_ = microBatches; }

  void start(const Settings& settings) override {
    const auto microBatches = static_cast<int32_t>(staged_.size());
    write(controlBuffer(program_, program_.micro_batches()),
          settings.microBatchesOfStep(microBatches));
    outputs_.clear();
    for (const int entry : routine_.passes) {
      runEach(entry, microBatches, [&](const format::Entry& part, StageSlot slot, int32_t index) {
        const int32_t own = settings.firstMicroBatch + index;
        run(part, slot, staged_[index], settings, own, settings.numberInStep(own));
        for (const format::Tensor* output :
             items(routine_.reportsOutputs ? part.outputs() : nullptr))
          std::copy_n(memory_.address(slot(*output->buffer())), output->buffer()->size(),
                      std::back_inserter(outputs_));
      });
    }
    if (mustStop())
      return;
    if (routine_.rate)
      write(&*routine_.rate, settings.rate);
    runEach(routine_.last, 1, [&](const format::Entry& part, StageSlot slot, int32_t /*index*/) {
      run(part, slot, staged_.back(), settings, 0, 0);
    });
  }

  std::optional<BadIndex> finish(std::span<std::byte> reports) override {
    auto next = reports.begin();
    for (const format::Buffer& report : routine_.reports)
      next = std::copy_n(memory_.address(report), report.size(), next);
    std::ranges::copy(outputs_, next);
    return std::exchange(badIndex_, std::nullopt);
  }

private:
  bool mustStop() const { return badIndex_ && program_.ranks() == 1; }

  template <class Value> void write(const format::Buffer* buffer, const Value& value) const {
    if (buffer)
      std::memcpy(memory_.address(*buffer), &value, sizeof value);
  }

  int32_t read(const format::Buffer& buffer) const {
    int32_t value = 0;
    std::memcpy(&value, memory_.address(buffer), sizeof value);
    return value;
  }

  /// Calls `runPart` for each micro-batch with the entry, or with each of this stage's tasks.
  void runEach(int index, int32_t microBatches, const auto& runPart) {
    if (index < 0)
      return;
    const format::Entry& entry = *program_.entries()->Get(index);
    if (!entry.schedule()) {
      for (int32_t microBatch = 0; microBatch < microBatches && !mustStop(); ++microBatch)
        runPart(entry, StageSlot(), microBatch);
      return;
    }
    const format::Schedule& schedule = *entry.schedule();
    Mail& mail = entries_.mail();
    for (const Timetable::Action& action : entries_.actionsOf(schedule, microBatches)) {
      if (action.kind != Timetable::Action::Kind::run) {
        mail.post(schedule, action);
        continue;
      }
      mail.unpack(schedule, action);
      runPart(*program_.entries()->Get(schedule.tasks()->Get(action.index)->entry()),
              slotOf(schedule, action), action.microBatch);
      mail.pack(schedule, action);
    }
    mail.waitForAll();
  }

  /// The micro-batch is this rank's `own`, and `microBatch` in the whole step.
  void run(const format::Entry& entry, StageSlot slot, const Batch& batch, const Settings& settings,
           int32_t own, int32_t microBatch) {
    write(controlBuffer(program_, program_.random_stream()), settings.randomStream(microBatch));
    write(controlBuffer(program_, program_.micro_batch()), own);
    for (const format::Tensor* input : items(entry.inputs()))
      entries_.feed(*findFeed(batch, text(input->name())), memory_.address(slot(*input->buffer())));
    entries_.run(entry, slot);
    for (const format::IndexCheck* check : items(entry.checks())) {
      const int32_t position = read(slot(*check->position()));
      if (position != BadIndex::kNowhere && !badIndex_) {
        badIndex_ = {check, position, read(slot(*check->value())), microBatch,
                     settings.microBatchesOfStep(static_cast<int32_t>(staged_.size()))};
      }
    }
  }

  Routine routine_;
  const format::Program& program_;
  const Memory& memory_;
  Entries& entries_;
  std::span<const Batch> staged_;
  std::optional<BadIndex> badIndex_;
  std::vector<std::byte> outputs_;
};

class CpuDevice final : public Device {
public:
  CpuDevice(const format::Program& program, int threads, const World& world)
      : program_(program), kernels_(program),
        memory_(*program.spaces()->Get(0), threads, world.neighbours().count),
        entries_(program, kernels_, memory_, world, threads) {}

  uint64_t allocatedBytes() const override { return memory_.size(); }

  void upload(const format::Buffer& buffer, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, memory_.address(buffer));
  }

  void download(const format::Buffer& buffer, std::span<std::byte> bytes) override {
    std::copy_n(memory_.address(buffer), bytes.size(), bytes.data());
  }

  std::byte* addressOnHost(const format::Buffer& buffer) const override {
    return memory_.address(buffer);
  }

  void fill(const format::Buffer& buffer, std::span<const std::byte> element) override {
    std::byte* next = memory_.address(buffer);
    for (uint64_t count = buffer.size() / element.size(); count > 0; --count)
      next = std::ranges::copy(element, next).out;
  }

  std::unique_ptr<PreparedRoutine> prepare(const Routine& routine) override {
    return std::make_unique<DirectRoutine>(routine, program_, memory_, entries_);
  }

  void record(Recorder* recorder) override { entries_.record(recorder); }

private:
  const format::Program& program_;
  Kernels kernels_;
  Memory memory_;
  Entries entries_;
};

} // namespace

std::unique_ptr<Device> openDevice(const format::Program& program, int threads,
                                   const World& world) {
  return std::make_unique<CpuDevice>(program, threads, world);
}

} // namespace ingot::cpu
