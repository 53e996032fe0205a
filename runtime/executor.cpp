#include "runtime/executor.h"

#include "runtime/cpu/device.h"
#include "runtime/elements.h"
#include "runtime/feeds.h"
#include "runtime/program/reader.h"
#include "runtime/refuse.h"

#include <algorithm>
#include <array>
#include <limits>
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

} // namespace

Executor::Executor(const Program& program, uint64_t seed, int threads)
    : program_(rootOf(program)), inputs_(program.inputs()), seed_(seed),
      device_(cpu::openDevice(program_, threadCount(threads))) {
  for (const format::Entry* entry : items(program_.entries()))
    entries_.push_back(device_->prepare(*entry));
  initializeState();
}

void Executor::initializeState() {
  for (const format::State* state : items(program_.states())) {
    const DType dtype = dtypeOf(state->tensor()->element());
    std::array<std::byte, sizeof(float)> element = {};
    storeElement(dtype, state->fill(), element.data());
    // The arena starts as zeros, and pages that are never written cost nothing.
    if (element != decltype(element){})
      device_->fill(*state->tensor()->buffer(), std::span(element).first(elementSize(dtype)));
  }
  for (const format::Constant* constant : items(program_.constants()))
    device_->upload(*constant->buffer(), bytesOf(constant->bytes()));
  checkFeeds(program_.initialize(), {});
  run(program_.initialize(), {}, {});
}

void Executor::checkFeeds(int entry, const Batch& batch) const {
  for (const Feed& feed : batch) {
    const TensorInfo& input = matchInput(inputs_, batch, feed);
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

void Executor::run(int entry, const Batch& batch, const Position& position) {
  if (entry < 0)
    return;
  setControl(program_.random_stream(),
             std::array{static_cast<int32_t>(seed_), static_cast<int32_t>(seed_ >> 32U),
                        static_cast<int32_t>(position.step), position.microBatch});
  setControl(program_.micro_batch(), std::array{position.microBatch});
  setControl(program_.micro_batches(), std::array{position.microBatches});

  const format::Entry& description = *program_.entries()->Get(entry);
  for (const format::Tensor* input : items(description.inputs()))
    uploadFeed(*input->buffer(), *findFeed(batch, text(input->name())));
  entries_[entry]->run();
  for (const format::IndexCheck* check : items(description.checks()))
    checkIndices(*check, position);
}

void Executor::setControl(int state, std::span<const int32_t> values) {
  if (state >= 0)
    device_->upload(*program_.states()->Get(state)->tensor()->buffer(), std::as_bytes(values));
}

void Executor::uploadFeed(const format::Buffer& buffer, const Feed& feed) {
  if (feed.dtype != boolean) {
    device_->upload(buffer, feed.bytes);
    return;
  }
  // Kernels count on a boolean being 0 or 1. Converting piece by piece needs no heap.
  std::array<std::byte, 4_KiB> piece = {};
  for (size_t done = 0; done < feed.bytes.size(); done += piece.size()) {
    const size_t count = std::min(piece.size(), feed.bytes.size() - done);
    std::ranges::transform(feed.bytes.subspan(done, count), piece.begin(),
                           [](std::byte flag) { return std::min(flag, std::byte{1}); });
    device_->upload({buffer.space(), buffer.offset() + done, count}, std::span(piece).first(count));
  }
}

void Executor::checkIndices(const format::IndexCheck& check, const Position& position) const {
  const auto first = readScalar<int32_t>(*check.position());
  if (first == std::numeric_limits<int32_t>::max())
    return;
  const format::Location& location = *program_.locations()->Get(check.location());
  const std::string_view input = text(check.input());
  const Shape coordinates = unravel(first, shapeOf(check.shape()));
  refuse("{}:{}: error: {}{} is {}, outside [0, {}){}", text(location.file()), location.line(),
         input.empty() ? "index" : input, coordinates.empty() ? "" : toString(coordinates),
         readScalar<int32_t>(*check.value()), check.limit(),
         position.microBatches > 1 ? fmt::format(", in micro-batch {}", position.microBatch) : "");
}

std::vector<float> Executor::read(const format::Tensor& tensor) const {
  const DType dtype = dtypeOf(tensor.element());
  std::vector<float> values(elementCount(shapeOf(tensor.shape())));
  if (dtype == f32) {
    device_->download(*tensor.buffer(), std::as_writable_bytes(std::span(values)));
    return values;
  }
  std::vector<std::byte> bytes(values.size() * elementSize(dtype));
  device_->download(*tensor.buffer(), bytes);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = loadElement(dtype, &bytes[i * elementSize(dtype)]);
  return values;
}

void Executor::write(const format::Tensor& tensor, std::span<const float> values) {
  const Shape shape = shapeOf(tensor.shape());
  if (std::ssize(values) != elementCount(shape))
    refuse("'{}' is {}, which takes {} values, not {}", text(tensor.name()), toString(shape),
           elementCount(shape), values.size());
  const DType dtype = dtypeOf(tensor.element());
  if (dtype == f32) {
    device_->upload(*tensor.buffer(), std::as_bytes(values));
    return;
  }
  std::vector<std::byte> bytes(values.size() * elementSize(dtype));
  for (size_t i = 0; i < values.size(); ++i)
    storeElement(dtype, values[i], &bytes[i * elementSize(dtype)]);
  device_->upload(*tensor.buffer(), bytes);
}

void Executor::writeScalar(const format::Buffer& buffer, float value) {
  device_->upload(buffer, std::as_bytes(std::span(&value, 1)));
}

} // namespace ingot
