#include "runtime/executor/executor.h"

#include "runtime/base/checksum.h"
#include "runtime/base/elements.h"
#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "runtime/cpu/device.h"
#include "runtime/cuda/device.h"
#include "runtime/program/feeds.h"
#include "runtime/program/require.h"
#include "runtime/program/schedule.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <utility>

namespace ingot {

namespace {

/// The coordinates of the element at `position` in a row-major array.
Shape unravel(int64_t position, Shape shape) {
  for (int64_t& size : std::views::reverse(shape))
    position /= std::exchange(size, position % size);
  return shape;
}

std::vector<TensorInfo> allInputsOf(const format::Program& program) {
  std::vector<TensorInfo> inputs;
  for (const format::Entry* entry : items(program.entries())) {
    for (const format::Tensor* tensor : items(entry->inputs())) {
      const TensorInfo input = describe(*tensor);
      if (std::ranges::none_of(inputs, [&](const TensorInfo& other) {
            return other.name == input.name && other.dtype == input.dtype &&
                   other.shape == input.shape;
          }))
        inputs.insert(std::ranges::upper_bound(inputs, input.name, {}, &TensorInfo::name), input);
    }
  }
  return inputs;
}

/// The inputs that a feed is checked against: the entry's own of that name, or else one of another
/// entry's that the feed fits, or else all.
std::span<const TensorInfo> candidatesFor(const Feed& feed, std::span<const TensorInfo> inputs,
                                          const format::Entry* entry) {
  const format::Tensor* own = nullptr;
  for (const format::Tensor* tensor : items(entry ? entry->inputs() : nullptr))
    own = text(tensor->name()) == feed.name ? tensor : own;
  const auto found = std::ranges::find_if(inputs, [&](const TensorInfo& input) {
    if (input.name != feed.name)
      return false;
    if (own)
      return input.dtype == dtypeOf(own->element()) &&
             std::equal(input.shape.begin(), input.shape.end(), items(own->shape()).begin(),
                        items(own->shape()).end());
    return input.dtype == feed.dtype &&
           elementCount(input.shape) * elementSize(input.dtype) == feed.bytes.size();
  });
  return found == inputs.end() ? inputs : std::span(found, 1);
}

std::unique_ptr<Device> openDevice(const format::Program& program, int threads, const World& world,
                                   bool tunes) {
  for (const format::Module* module : items(program.modules()))
    if (bytesOf(module->image()).empty() && text(module->ptx()).empty())
      refuse("the program has no code, since it was only planned; compile it without planOnly");
  if (program.spaces()->Get(0)->device() == format::DeviceKind::Cuda)
    return cuda::openDevice(program, threads, world, tunes);
  if (tunes && world.rank() == 0)
    note("there is nothing to tune on a CPU, whose kernels are all Ingot's own");
  return cpu::openDevice(program, threads, world);
}

} // namespace

Executor::Executor(const Program& program, uint64_t seed, int threads, double timeoutSeconds,
                   bool keepsOriginals, bool tunes)
    : program_(rootOf(program)), inputs_(allInputsOf(program_)),
      world_(World::of(program_, timeoutSeconds)) {
  if (world_.size() > 1)
    checkAllRunTheSame(program, seed);
  world_.together([&] {
    threads_ = threadCount(program_, threads);
    device_ = openDevice(program_, threads_, world_, tunes);
  });
  device_->connect(world_);
  frozen_ = std::make_unique<FrozenWeights>(program_, *device_, seed, keepsOriginals);
  for (uint32_t entry = 0; entry < items(program_.entries()).size(); ++entry)
    entries_.push_back(device_->prepare({.last = static_cast<int>(entry)}));
  initializeState(seed);
  areWeightsSettled_ = false;
}

void Executor::checkAllRunTheSame(const Program& program, uint64_t seed) const {
  const auto all = world_.allGather(std::array{checksumOf(std::as_bytes(program.bytes())), seed});
  for (int rank = 1; rank < world_.size(); ++rank) {
    if (all[rank][0] != all[0][0])
      refuse("ranks 0 and {} hold different programs; give all the same model, options and "
             "architecture, or compile once and let all load the file",
             rank);
    if (all[rank][1] != all[0][1])
      refuse("rank 0 has the seed {} and rank {} has {}; give all the same seed, since each takes "
             "its own part of the random numbers",
             all[0][1], rank, all[rank][1]);
  }
}

void Executor::initializeState(uint64_t seed) {
  for (const format::State* state : items(program_.states())) {
    // The arena starts as zeros, and pages that are never written cost nothing.
    if (std::bit_cast<uint64_t>(state->fill()) != 0)
      reset(*state);
  }
  for (const format::Constant* constant : items(program_.constants()))
    device_->upload(*constant->buffer(), bytesOf(constant->bytes()));
  if (const format::Buffer* buffer = controlBuffer(program_, program_.rank())) {
    const int32_t rank = world_.rank();
    device_->upload(*buffer, std::as_bytes(std::span(&rank, 1)));
  }
  if (program_.initialize() >= 0)
    run(program_.initialize(), {}, {.seed = seed});
}

void Executor::checkFeeds(int entry, const Batch& batch) const {
  for (const Feed& feed : batch) {
    const TensorInfo& input = matchInput(
        candidatesFor(feed, inputs_, entry < 0 ? nullptr : program_.entries()->Get(entry)), batch,
        feed);
    const auto count = static_cast<int64_t>(feed.bytes.size() / elementSize(feed.dtype));
    if (count != elementCount(input.shape))
      refuse("the input '{}' is {}, which takes {} elements, but it is fed {}", feed.name,
             toString(input.shape), elementCount(input.shape), count);
  }
  if (entry < 0)
    return;
  for (const format::Tensor* input : items(program_.entries()->Get(entry)->inputs())) {
    if (!findFeed(batch, text(input->name())))
      refuse("the batch lacks the input '{}', {} {}", text(input->name()),
             toString(dtypeOf(input->element())), toString(shapeOf(input->shape())));
  }
}

void Executor::settleWeights() const {
  if (std::exchange(areWeightsSettled_, true))
    return;
  for (const format::State* state : items(program_.states()))
    whole(*state).settle();
}

void Executor::run(int entry, const Batch& batch, const Settings& settings) {
  settleWeights();
  world_.together([&] { checkFeeds(entry, batch); }, topicOf(Topic::entry, entry));
  PreparedRoutine& routine = *entries_[entry];
  routine.stage({&batch, 1});
  routine.start(settings);
  finish(routine);
}

std::vector<float> Executor::runEach(int entry, std::span<const Batch> batches,
                                     const Settings& settings) {
  settleWeights();
  const auto check = [&] {
    for (const Batch& batch : batches)
      checkFeeds(entry, batch);
  };
  world_.together(check, topicOf(Topic::entry, entry));
  const auto& outputs = items(withOutputsOf(entry).outputs());
  for (const format::Tensor* output : outputs)
    require(output->element() == format::Element::F32 && output->buffer()->size() == sizeof(float),
            "an output is no f32 scalar", text(output->name()));
  std::unique_ptr<PreparedRoutine>& routine = passes_[entry];
  if (!routine)
    routine = device_->prepare({.passes = {-1, entry}, .reportsOutputs = true});
  routine->stage(batches);
  routine->start(settings);
  std::vector<float> values(batches.size() * outputs.size());
  finish(*routine, std::as_writable_bytes(std::span(values)));
  return values;
}

void Executor::finish(PreparedRoutine& routine, std::span<std::byte> reports) const {
  const std::optional<BadIndex> bad = routine.finish(reports);
  world_.together([&] {
    if (bad)
      refuseIndex(*bad);
  });
}

void Executor::refuseIndex(const BadIndex& bad) const {
  const format::IndexCheck& check = *bad.check;
  const format::Location& location = *program_.locations()->Get(check.location());
  const std::string_view input = text(check.input());
  if (check.limit() == 0)
    refuse("{}:{}: error: {}", text(location.file()), location.line(), input);
  const Shape coordinates = unravel(bad.position, shapeOf(check.shape()));
  refuse("{}:{}: error: {}{} is {}, outside [0, {}){}", text(location.file()), location.line(),
         input.empty() ? "index" : input, coordinates.empty() ? "" : toString(coordinates),
         bad.value, check.limit(),
         bad.microBatches > 1 ? fmt::format(", in micro-batch {}", bad.microBatch) : "");
}

template <class Number> std::vector<Number> Executor::read(const format::Tensor& tensor) const {
  const DType dtype = dtypeOf(tensor.element());
  std::vector<Number> values(elementCount(shapeOf(tensor.shape())));
  if (dtype == kTypeOf<Number>) {
    device_->download(*tensor.buffer(), std::as_writable_bytes(std::span(values)));
    return values;
  }
  std::vector<std::byte> bytes(values.size() * elementSize(dtype));
  device_->download(*tensor.buffer(), bytes);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<Number>(loadElement(dtype, &bytes[i * elementSize(dtype)]));
  return values;
}

template std::vector<float> Executor::read(const format::Tensor&) const;
template std::vector<int32_t> Executor::read(const format::Tensor&) const;

template <class Number>
void Executor::writeAll(const format::State& state, std::span<const Number> values) {
  const Shape shape = wholeShape(state);
  const auto checkSize = [&] {
    if (std::ssize(values) != elementCount(shape))
      refuse("'{}' is {}, which takes {} values, not {}", text(state.tensor()->name()),
             toString(shape), elementCount(shape), values.size());
  };
  world_.together(checkSize, topicOf(Topic::write, state.tensor()->buffer()->offset()));
  world_.together([&] { whole(state).writeAll(values); });
}

void Executor::write(const format::State& state, std::span<const float> values) {
  writeAll(state, values);
}

void Executor::write(const format::State& state, std::span<const int32_t> values) {
  writeAll(state, values);
}

void Executor::copy(const format::State& state, const WholeTensor& from) {
  if (from.dtype() == i32)
    write(state, from.readAll<int32_t>());
  else
    write(state, from.readAll());
}

const format::Entry& Executor::withOutputsOf(int entry) const {
  const format::Entry* last = program_.entries()->Get(entry);
  forEachTask(program_, *last, stage(), [&](const format::Entry& task) { last = &task; });
  return *last;
}

int Executor::stage() const { return stageOf(program_, world_.rank()); }

void Executor::reset(const format::State& state) {
  if (!isOnStage(state, stage()))
    return;
  const DType dtype = dtypeOf(state.tensor()->element());
  std::array<std::byte, sizeof(float)> element = {};
  storeElement(dtype, state.fill(), element.data());
  device_->fill(*state.tensor()->buffer(), std::span(element).first(elementSize(dtype)));
}

void Executor::writeScalar(const format::Buffer& buffer, float value) {
  device_->upload(buffer, std::as_bytes(std::span(&value, 1)));
}

} // namespace ingot
