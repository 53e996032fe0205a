#include "runtime/executor/whole_tensor.h"

#include "runtime/base/elements.h"
#include "runtime/base/nf4.h"
#include "runtime/program/schedule.h"
#include "runtime/ranks/combine.h"

#include <ingot/error.h>

#include <algorithm>

namespace ingot {

namespace {

/// The range that `readAll` and `writeAll` take at a time.
constexpr size_t kRangeElements = size_t{1} << 20U;

/// Whether the rank holds a partial sum to add to that of a lower rank.
bool holdsFurtherTerm(const format::State& state, int rank) {
  const format::RankGroup* summed = state.partition()->summed();
  return summed && positionIn(*summed, rank) > 0;
}

} // namespace

DType WholeTensor::dtype() const { return wholeType(state_); }

DType WholeTensor::storedType() const { return isNf4(state_) ? i32 : dtype(); }

size_t WholeTensor::bytesOf(std::span<const Run> runs) const {
  return (runs.back().local + runs.back().count - runs.front().local) * elementSize(storedType());
}

format::Buffer WholeTensor::bufferOf(std::span<const Run> runs) const {
  const format::Buffer& all = *state_.tensor()->buffer();
  return {all.space(), all.offset() + (runs.front().local * elementSize(storedType())),
          bytesOf(runs)};
}

void WholeTensor::download(std::span<const Run> runs, std::span<std::byte> bytes) const {
  if (isRoundedWeight(state_))
    frozen_.read(state_, runs, bytes);
  else
    device_.download(bufferOf(runs), bytes);
}

void WholeTensor::upload(std::span<const Run> runs, std::span<const std::byte> bytes) const {
  if (isRoundedWeight(state_))
    frozen_.write(state_, runs, bytes);
  else
    device_.upload(bufferOf(runs), bytes);
}

void WholeTensor::writeCopy(int64_t first, std::span<const std::byte> bytes) const {
  const format::State& copy = *program_.states()->Get(state_.copy());
  std::vector<std::byte> rounded(bytes.size() / 2);
  roundAsKernels(bytes, wholeType(copy), rounded);
  WholeTensor(program_, copy, device_, frozen_, world_).write(first, rounded);
}

void WholeTensor::readFromOwnPipeline(std::span<const Run> runs, std::span<std::byte> bytes,
                                      int reader) const {
  const format::RankGroup pipeline = pipelineOf(program_);
  const int rank = world_.rank();
  std::vector<std::byte> held;
  for (int stage = 0; std::cmp_less(stage, pipeline.size()); ++stage) {
    const int to = memberOf(pipeline, rank, stage);
    const int from = isOnStage(state_, stage) ? to : memberOf(pipeline, rank, firstStageOf(state_));
    if (reader != kEveryRank && reader != to)
      continue;
    if (rank == from && rank != to && held.empty()) {
      held.resize(bytes.size());
      download(runs, held);
    } else if (rank == from && rank == to) {
      download(runs, bytes);
    }
    world_.pass(rank == to ? bytes : std::span(held), from, to);
  }
}

void WholeTensor::readStored(int64_t first, std::span<std::byte> bytes, int reader) const {
  const size_t size = elementSize(storedType());
  const auto count = static_cast<int64_t>(bytes.size() / size);
  const bool isReader = reader == kEveryRank || reader == world_.rank();
  if (!state_.partition()) {
    if (count > 0)
      readFromOwnPipeline(runsOf(state_, 0, first, count), bytes, reader);
    return;
  }
  std::vector<std::byte> held;
  for (const int holder : holdersOf(program_, state_)) {
    if (!isReader && holder != world_.rank())
      continue;
    const std::vector<Run> runs = runsOf(state_, holder, first, count);
    if (runs.empty())
      continue;
    held.resize(bytesOf(runs));
    if (holder == world_.rank())
      download(runs, held);
    if (reader == kEveryRank)
      world_.broadcast(held, holder);
    else
      world_.pass(held, holder, reader);
    if (!isReader)
      continue;
    for (const Run& run : runs) {
      const std::byte* from = &held[(run.local - runs.front().local) * size];
      std::byte* to = &bytes[(run.whole - first) * size];
      if (holdsFurtherTerm(state_, holder))
        combine(format::Reducer::Sum, state_.tensor()->element(), to, to, from, run.count * size);
      else
        std::copy_n(from, run.count * size, to);
    }
  }
}

void WholeTensor::writeStored(int64_t first, std::span<const std::byte> bytes) const {
  const size_t size = elementSize(storedType());
  const std::vector<Run> runs =
      runsOf(state_, world_.rank(), first, static_cast<int64_t>(bytes.size() / size));
  if (runs.empty() || !isOnStage(state_, stageOf(program_, world_.rank())))
    return;
  if (state_.copy() >= 0)
    writeCopy(first, bytes);
  if (!state_.partition()) {
    upload(runs, bytes);
    return;
  }
  std::vector<std::byte> held(bytesOf(runs));
  if (!holdsFurtherTerm(state_, world_.rank())) {
    for (const Run& run : runs)
      std::copy_n(&bytes[(run.whole - first) * size], run.count * size,
                  &held[(run.local - runs.front().local) * size]);
  }
  upload(runs, held);
}

void WholeTensor::read(int64_t first, std::span<std::byte> bytes, int reader) const {
  if (!isNf4(state_))
    return readStored(first, bytes, reader);
  settle();
  const int64_t before = first % nf4::kBlock;
  std::vector<std::byte> values((before * sizeof(float)) + bytes.size());
  std::vector<std::byte> words(nf4::bytesFor(values.size()));
  readStored(nf4::wordsFor(first - before), words, reader);
  if (reader != kEveryRank && reader != world_.rank())
    return;
  nf4::expand(words, values);
  std::ranges::copy(std::span(values).last(bytes.size()), bytes.begin());
}

void WholeTensor::write(int64_t first, std::span<const std::byte> bytes) const {
  if (!isNf4(state_))
    return writeStored(first, bytes);
  const int64_t end = first + static_cast<int64_t>(bytes.size() / sizeof(float));
  if (first % nf4::kBlock != 0 ||
      (end % nf4::kBlock != 0 && end != elementCount(wholeShape(state_))))
    throw Error("a weight in NF4 can only be written in whole blocks");
  frozen_.markAsSet(state_);
  std::vector<std::byte> words(nf4::bytesFor(bytes.size()));
  nf4::quantize(bytes, words);
  writeStored(nf4::wordsFor(first), words);
}

void WholeTensor::settle() const {
  if (!isNf4(state_) || !frozen_.markAsSet(state_))
    return;
  const int64_t total = elementCount(wholeShape(state_));
  std::vector<std::byte> values;
  for (int64_t first = 0; first < total; first += kRangeElements) {
    const int64_t count = std::min<int64_t>(kRangeElements, total - first);
    if (!holdsAnyOf(program_, state_, world_.rank(), first, count))
      continue;
    values.resize(count * sizeof(float));
    frozen_.readInitial(state_, first, values);
    write(first, values);
  }
}

template <class Number> std::vector<Number> WholeTensor::readAll() const {
  const DType dtype = wholeType(state_);
  const size_t size = elementSize(dtype);
  std::vector<Number> values(elementCount(wholeShape(state_)));
  std::vector<std::byte> bytes;
  for (size_t first = 0; first < values.size(); first += kRangeElements) {
    const auto range =
        std::span(values).subspan(first, std::min(kRangeElements, values.size() - first));
    if (dtype == kTypeOf<Number>) {
      read(static_cast<int64_t>(first), std::as_writable_bytes(range));
      continue;
    }
    bytes.resize(range.size() * size);
    read(static_cast<int64_t>(first), bytes);
    for (size_t i = 0; i < range.size(); ++i)
      range[i] = static_cast<Number>(loadElement(dtype, &bytes[i * size]));
  }
  return values;
}

template <class Number> void WholeTensor::writeAll(std::span<const Number> values) const {
  const DType dtype = wholeType(state_);
  const size_t size = elementSize(dtype);
  std::vector<std::byte> bytes;
  for (size_t first = 0; first < values.size(); first += kRangeElements) {
    const auto range = values.subspan(first, std::min(kRangeElements, values.size() - first));
    if (dtype == kTypeOf<Number>) {
      write(static_cast<int64_t>(first), std::as_bytes(range));
      continue;
    }
    bytes.resize(range.size() * size);
    for (size_t i = 0; i < range.size(); ++i)
      storeElement(dtype, range[i], &bytes[i * size]);
    write(static_cast<int64_t>(first), bytes);
  }
}

template std::vector<float> WholeTensor::readAll() const;
template std::vector<int32_t> WholeTensor::readAll() const;
template void WholeTensor::writeAll(std::span<const float>) const;
template void WholeTensor::writeAll(std::span<const int32_t>) const;

} // namespace ingot
