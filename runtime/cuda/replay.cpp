// All that a run takes and gives lies in one block of pinned memory. Copies on the stream move it
// between the launches of the entries' graphs, and the host waits only at the end. For a step of
// two micro-batches:
//
//   inputs 0, count, inputs 1, count,
//   inputs 0, accumulate, checks 0, inputs 1, accumulate, checks 1,
//   rate, apply, reports
//
// The host sees the checks only at the end; the program's "fault" report has kept `apply` from
// changing anything by then. In a pipeline, an entry is this stage's tasks and messages.

#include "runtime/cuda/replay.h"

#include "runtime/base/elements.h"
#include "runtime/cuda/range.h"
#include "runtime/program/feeds.h"
#include "runtime/program/reader.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace ingot::cuda {

namespace {

/// What a run does, and where in pinned memory its data lies.
struct Script {
  enum class Action : uint8_t { upload, run, download, unpack, pack, post, rejoin };

  struct Operation {
    Action action;
    const format::Entry* entry = nullptr;
    format::Buffer buffer = {};
    /// For the run of an entry, the offset of its `Controls`.
    size_t offset = 0;
    /// In a pipeline: the task, or the message.
    const format::Schedule* schedule = nullptr;
    Timetable::Action item = {};
    StageSlot slot = {};
  };

  /// Holds the check's position, and then its value.
  struct Check {
    const format::IndexCheck* check;
    int32_t microBatch;
    size_t offset;
  };

  /// What the host tells an entry. There is one for each micro-batch, and one more for `last`.
  struct Controls {
    std::array<int32_t, 4> randomStream;
    int32_t microBatch;
  };

  Script(const format::Program& program, int stage, const Routine& routine, int32_t microBatches)
      : microBatches(microBatches), controls(reserve((microBatches + 1) * sizeof(Controls))),
        count(reserve(sizeof(int32_t))), rate(reserve(sizeof(float))),
        formerRate(reserve(sizeof(float))), program_(program), stage_(stage),
        reportsOutputs_(routine.reportsOutputs) {
    copy(Action::upload, controlBuffer(program, program.micro_batches()), count, sizeof(int32_t));
    for (const int entry : routine.passes)
      runEach(entry, microBatches, 0, 0);
    if (routine.rate) {
      copy(Action::download, &*routine.rate, formerRate, sizeof(float));
      copy(Action::upload, &*routine.rate, rate, sizeof(float));
    }
    // A lone rank's first micro-batch is number 0 too, which may save announcing it again.
    runEach(routine.last, 1, program.ranks() == 1 ? 0 : microBatches, microBatches - 1);
    reports = bytes;
    for (const format::Buffer& report : routine.reports)
      copy(Action::download, &report, std::exchange(bytes, bytes + report.size()), report.size());
  }

  size_t bytes = 0;
  int32_t microBatches;
  size_t controls, count, rate, formerRate, reports = 0;
  /// By micro-batch and name. Entries that read the same input share its place.
  std::map<std::pair<int32_t, std::string_view>, size_t> inputs;
  std::vector<Check> checks;
  /// Offsets and sizes.
  std::vector<std::pair<size_t, size_t>> outputs;
  std::vector<Operation> operations;

private:
  size_t reserve(size_t size) {
    return std::exchange(bytes, (bytes + size + format::kAlignment - 1) & -format::kAlignment);
  }

  void copy(Action action, const format::Buffer* buffer, size_t offset, size_t size,
            StageSlot slot = {}) {
    if (buffer && size > 0)
      operations.push_back(
          {action, nullptr, slot({buffer->space(), buffer->offset(), size}), offset});
  }

  void announce(int32_t microBatch) {
    if (std::exchange(announced_, microBatch) == microBatch)
      return;
    const size_t offset = controls + (microBatch * sizeof(Controls));
    copy(Action::upload, controlBuffer(program_, program_.random_stream()), offset,
         sizeof(Controls::randomStream));
    copy(Action::upload, controlBuffer(program_, program_.micro_batch()),
         offset + offsetof(Controls, microBatch), sizeof(Controls::microBatch));
  }

  /// Runs an entry `times`, with the controls and the inputs from these micro-batches on.
  void runEach(int index, int32_t times, int32_t microBatch, int32_t inputsFrom) {
    if (index < 0)
      return;
    const format::Entry& entry = *program_.entries()->Get(index);
    const format::Schedule* schedule = entry.schedule();
    if (!schedule) {
      for (int32_t i = 0; i < times; ++i)
        run(entry, {}, microBatch + i, inputsFrom + i);
      return;
    }
    for (const auto& next : timetableOf(program_, *schedule).actionsOf(stage_, times)) {
      const auto add = [&](Action action) {
        operations.push_back({.action = action, .schedule = schedule, .item = next});
      };
      if (next.kind != Timetable::Action::Kind::run) {
        add(Action::post);
        continue;
      }
      add(Action::unpack);
      run(*program_.entries()->Get(schedule->tasks()->Get(next.index)->entry()),
          slotOf(*schedule, next), microBatch + next.microBatch, inputsFrom + next.microBatch);
      add(Action::pack);
    }
    operations.push_back({Action::rejoin});
  }

  void run(const format::Entry& entry, StageSlot slot, int32_t microBatch, int32_t inputsFrom) {
    announce(microBatch);
    for (const format::Tensor* input : items(entry.inputs())) {
      const size_t size =
          elementCount(shapeOf(input->shape())) * elementSize(dtypeOf(input->element()));
      const auto [place, isNew] = inputs.try_emplace({inputsFrom, text(input->name())});
      if (isNew)
        place->second = reserve(size);
      copy(Action::upload, input->buffer(), place->second, size, slot);
    }
    operations.push_back({.action = Action::run,
                          .entry = &entry,
                          .offset = controls + (microBatch * sizeof(Controls)),
                          .slot = slot});
    for (const format::Tensor* output : items(reportsOutputs_ ? entry.outputs() : nullptr)) {
      const auto [offset, size] =
          outputs.emplace_back(reserve(output->buffer()->size()), output->buffer()->size());
      copy(Action::download, output->buffer(), offset, size, slot);
    }
    for (const format::IndexCheck* check : items(entry.checks())) {
      const size_t offset = reserve(2 * sizeof(int32_t));
      checks.push_back({check, microBatch, offset});
      copy(Action::download, check->position(), offset, sizeof(int32_t), slot);
      copy(Action::download, check->value(), offset + sizeof(int32_t), sizeof(int32_t), slot);
    }
  }

  const format::Program& program_;
  int stage_;
  bool reportsOutputs_;
  int32_t announced_ = -1;
};

/// A script and its block of pinned memory.
class Replay {
public:
  Replay(Gpu& gpu, const Routine& routine, int32_t microBatches)
      : gpu_(gpu), routine_(routine), script_(gpu.program(), gpu.stage(), routine, microBatches),
        memory_(script_.bytes) {}

  void stage(std::span<const Batch> microBatches) {
    for (const auto& [input, offset] : script_.inputs)
      copyFeed(*findFeed(microBatches[input.first], input.second), memory_.at(offset));
  }

  void launch(const Settings& settings) {
    for (int32_t i = 0; i < script_.microBatches; ++i) {
      const int32_t own = settings.firstMicroBatch + i;
      writeControls(i, {settings.randomStream(settings.numberInStep(own)), own});
    }
    writeControls(script_.microBatches, {settings.randomStream(0), 0});
    write(script_.count, settings.microBatchesOfStep(script_.microBatches));
    settings_ = settings;
    write(script_.rate, settings.rate);
    enqueue();
  }

  /// The stream must have drained.
  std::optional<BadIndex> collect(std::span<std::byte> reports) {
    gpu_.graphs().end();
    for (const auto& [check, microBatch, offset] : script_.checks) {
      std::array<int32_t, 2> found = {};
      std::memcpy(found.data(), memory_.at(offset), sizeof found);
      if (found[0] == BadIndex::kNowhere)
        continue;
      if (routine_.rate)
        gpu_.upload(*routine_.rate, {memory_.at(script_.formerRate), sizeof(float)});
      return BadIndex{check, found[0], found[1],
                      settings_.numberInStep(settings_.firstMicroBatch + microBatch),
                      settings_.microBatchesOfStep(script_.microBatches)};
    }
    auto next =
        std::copy_n(memory_.at(script_.reports),
                    std::min(reports.size(), script_.bytes - script_.reports), reports.begin());
    for (const auto [offset, size] : script_.outputs)
      next = std::copy_n(memory_.at(offset), size, next);
    return std::nullopt;
  }

private:
  template <class Value> void write(size_t offset, const Value& value) {
    std::memcpy(memory_.at(offset), &value, sizeof value);
  }

  void writeControls(int32_t index, const Script::Controls& controls) {
    write(script_.controls + (index * sizeof controls), controls);
  }

  Script::Controls controlsAt(size_t offset) const {
    Script::Controls controls = {};
    std::memcpy(&controls, memory_.at(offset), sizeof controls);
    return controls;
  }

  void enqueue() {
    gpu_.graphs().begin();
    for (const Script::Operation& operation : script_.operations)
      enqueue(operation);
  }

  void enqueue(const Script::Operation& operation) {
    const auto& [action, entry, buffer, offset, schedule, item, slot] = operation;
    const CUdeviceptr address = gpu_.arena().address(buffer);
    switch (action) {
    case Script::Action::upload:
      return driver().memcpyHtoDAsync(address, memory_.at(offset), buffer.size(), gpu_.stream());
    case Script::Action::run:
      return gpu_.graphs().launch(*entry, slot, controlsAt(offset).microBatch == 0);
    case Script::Action::download:
      return driver().memcpyDtoHAsync(memory_.at(offset), address, buffer.size(), gpu_.stream());
    case Script::Action::unpack:
      return gpu_.mail().unpack(*schedule, item);
    case Script::Action::pack:
      return gpu_.mail().pack(*schedule, item);
    case Script::Action::post:
      return gpu_.mail().post(*schedule, item);
    case Script::Action::rejoin:
      return gpu_.mail().rejoin();
    }
  }

  Gpu& gpu_;
  const Routine& routine_;
  Script script_;
  PinnedMemory memory_;
  /// The settings of the latest launch.
  Settings settings_;
};

class Replays final : public PreparedRoutine {
public:
  Replays(Gpu& gpu, Routine routine) : gpu_(gpu), routine_(std::move(routine)) {}
  ~Replays() override { gpu_.context().drain(gpu_.stream()); }

  void stage(std::span<const Batch> microBatches) override {
    const Range range("stage");
    gpu_.context().makeCurrent();
    const auto count = static_cast<int32_t>(microBatches.size());
    const auto replay = [&](bool isSpare) {
      return &replays_.try_emplace({count, isSpare}, gpu_, routine_, count).first->second;
    };
    staged_ = replay(false) == running_ ? replay(true) : replay(false);
    staged_->stage(microBatches);
  }

  void start(const Settings& settings) override {
    const Range range("launch");
    gpu_.context().makeCurrent();
    gpu_.checkHealth();
    staged_->launch(settings);
    running_ = staged_;
  }

  std::optional<BadIndex> finish(std::span<std::byte> reports) override {
    const Range range("wait");
    gpu_.wait();
    return std::exchange(running_, nullptr)->collect(reports);
  }

private:
  Gpu& gpu_;
  Routine routine_;
  /// One replay for each number of micro-batches, and a second if a run is ever staged while the
  /// GPU still uses the first one's memory.
  std::map<std::pair<int32_t, bool>, Replay> replays_;
  Replay* staged_ = nullptr;
  Replay* running_ = nullptr;
};

} // namespace

std::unique_ptr<PreparedRoutine> replayAsGraphs(Gpu& gpu, const Routine& routine) {
  return std::make_unique<Replays>(gpu, routine);
}

} // namespace ingot::cuda
