#include "runtime/cpu/device.h"

#include "runtime/cpu/command_list.h"
#include "runtime/profile/recorder.h"
#include "runtime/program/feeds.h"
#include "runtime/program/reader.h"

#include <algorithm>
#include <cstring>
#include <deque>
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
          CollectiveStream& collectives, int threads)
      : pool_(threads), timelines_(threads) {
    for (const format::Entry* entry : items(program.entries()))
      lists_.emplace_back(*entry, kernels, memory, pool_, collectives);
  }

  void record(Recorder* recorder) { recorder_ = recorder; }

  void feed(const Feed& input, std::byte* destination) {
    FeedCopy copy(input, destination);
    pool_.run(copy);
  }

  void run(int entry) {
    lists_[entry].run(recorder_ ? &timelines_ : nullptr);
    if (recorder_)
      recorder_->add(timelines_.take());
  }

private:
  ThreadPool pool_;
  std::deque<CommandList> lists_;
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
    for (const int entry : routine_.passes) {
      for (int32_t microBatch = 0; microBatch < microBatches && !mustStop(); ++microBatch) {
        const int32_t own = settings.firstMicroBatch + microBatch;
        run(entry, staged_[microBatch], settings, own, settings.numberInStep(own));
      }
    }
    if (mustStop())
      return;
    if (routine_.rate)
      write(&*routine_.rate, settings.rate);
    run(routine_.last, staged_.back(), settings, 0, 0);
  }

  std::optional<BadIndex> finish(std::span<std::byte> reports) override {
    auto next = reports.begin();
    for (const format::Buffer& report : routine_.reports)
      next = std::copy_n(memory_.address(report), report.size(), next);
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

  /// The micro-batch is this rank's `own`, and `microBatch` in the whole step.
  void run(int index, const Batch& batch, const Settings& settings, int32_t own,
           int32_t microBatch) {
    if (index < 0)
      return;
    const format::Entry& entry = *program_.entries()->Get(index);
    write(controlBuffer(program_, program_.random_stream()), settings.randomStream(microBatch));
    write(controlBuffer(program_, program_.micro_batch()), own);
    for (const format::Tensor* input : items(entry.inputs()))
      entries_.feed(*findFeed(batch, text(input->name())), memory_.address(*input->buffer()));
    entries_.run(index);
    for (const format::IndexCheck* check : items(entry.checks())) {
      const int32_t position = read(*check->position());
      if (position != BadIndex::kNowhere && !badIndex_) {
        badIndex_ = {check, position, read(*check->value()), microBatch,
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
};

class CpuDevice final : public Device {
public:
  CpuDevice(const format::Program& program, int threads, const World& world)
      : program_(program), kernels_(program),
        memory_(*program.spaces()->Get(0), threads, world.neighbours().count),
        collectives_(memory_, world), entries_(program, kernels_, memory_, collectives_, threads) {}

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
  CollectiveStream collectives_;
  Entries entries_;
};

} // namespace

std::unique_ptr<Device> openDevice(const format::Program& program, int threads,
                                   const World& world) {
  return std::make_unique<CpuDevice>(program, threads, world);
}

} // namespace ingot::cpu
