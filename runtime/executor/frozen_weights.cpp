#include "runtime/executor/frozen_weights.h"

#include "runtime/base/elements.h"
#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace ingot {

namespace {

constexpr size_t kHalfBytes = sizeof(uint16_t);
/// The f32 bytes that are converted at a time.
constexpr size_t kRangeBytes = 1_MiB;

/// Calls `visit` with each range of `bytes`, the element of the rank's tensor that it starts at,
/// and its place on the device.
template <class Byte>
void forEachRange(const format::State& weight, int64_t first, std::span<Byte> bytes,
                  const auto& visit) {
  const format::Buffer& all = *weight.tensor()->buffer();
  while (!bytes.empty()) {
    const std::span<Byte> range = bytes.first(std::min(bytes.size(), kRangeBytes));
    const size_t count = range.size() / sizeof(float);
    visit(range, first,
          format::Buffer(all.space(), all.offset() + (first * kHalfBytes), count * kHalfBytes));
    bytes = bytes.subspan(range.size());
    first += static_cast<int64_t>(count);
  }
}

void flipBits(std::span<std::byte> bytes, std::span<const std::byte> flips) {
  std::ranges::transform(bytes, flips, bytes.begin(), std::bit_xor());
}

} // namespace

void FrozenWeights::read(const format::State& weight, std::span<const Run> runs,
                         std::span<std::byte> bytes) {
  const int64_t start = runs.front().local;
  const auto found = set_.find(&weight);
  if (found == set_.end() && weight.initial() >= 0) {
    for (const Run& run : runs)
      readInitial(weight, run.whole,
                  bytes.subspan((run.local - start) * sizeof(float), run.count * sizeof(float)));
    return;
  }
  std::vector<std::byte> part;
  forEachRange(weight, start, bytes, [&](auto range, int64_t first, const format::Buffer& held) {
    part.resize(held.size());
    device_.download(held, part);
    convertElements(dtypeOf(weight.tensor()->element()), part, f32, range);
    if (found == set_.end() || found->second != Remainder::inFile)
      return;
    part.resize(range.size());
    file_.value().read(offsetInFile(weight, first), part);
    flipBits(range, part);
  });
}

void FrozenWeights::write(const format::State& weight, std::span<const Run> runs,
                          std::span<const std::byte> bytes) {
  const DType dtype = dtypeOf(weight.tensor()->element());
  set_.try_emplace(&weight, keepsOriginals_ ? Remainder::none : Remainder::dropped);
  std::vector<std::byte> rounded;
  std::vector<std::byte> remainders;
  const int64_t start = runs.front().local;
  forEachRange(weight, start, bytes, [&](auto range, int64_t first, const format::Buffer& held) {
    rounded.resize(held.size());
    roundAsKernels(range, dtype, rounded);
    if (keepsOriginals_) {
      remainders.resize(range.size());
      convertElements(dtype, rounded, f32, remainders);
      if (set_.at(&weight) == Remainder::inFile ||
          std::memcmp(remainders.data(), range.data(), range.size()) != 0) {
        flipBits(remainders, range);
        keep(weight, first, remainders);
      }
    }
    device_.upload(held, rounded);
  });
}

void FrozenWeights::keep(const format::State& weight, int64_t first,
                         std::span<const std::byte> remainders) {
  try {
    if (!file_) {
      // What is never written is a hole, which takes no room and reads as zeros.
      uint64_t size = 0;
      for (const format::Space* space : *program_.spaces())
        size += 2 * space->state_bytes();
      File file = File::temporary();
      file.truncate(size);
      file_ = std::move(file);
    }
    file_->seek(offsetInFile(weight, first));
    file_->write(remainders);
  } catch (const Error& error) {
    throw Error(fmt::format("cannot keep the original bits of the frozen weight '{}', which takes "
                            "room in TMPDIR unless frozen weights are held in f32: {}",
                            text(weight.tensor()->name()), error.what()));
  }
  set_.at(&weight) = Remainder::inFile;
}

// The file is laid out like the arenas, one after the other, with elements twice as large.
uint64_t FrozenWeights::offsetInFile(const format::State& weight, int64_t element) const {
  const format::Buffer& buffer = *weight.tensor()->buffer();
  const uint64_t before = buffer.space() == 0 ? 0 : program_.spaces()->Get(0)->state_bytes();
  return (2 * (before + buffer.offset())) + (element * sizeof(float));
}

void FrozenWeights::readInitial(const format::State& weight, int64_t first,
                                std::span<std::byte> bytes) {
  if (piece_.weight != &weight)
    piece_ = {&weight, device_.prepare({.last = weight.initial()})};
  const format::Tensor& output = *program_.entries()->Get(weight.initial())->outputs()->Get(0);
  const int64_t length = elementCount(shapeOf(output.shape()));
  piece_.bytes.resize(length * sizeof(float));
  while (!bytes.empty()) {
    if (const int64_t number = first / length; number != piece_.number) {
      computePiece(number);
      device_.download(*output.buffer(), piece_.bytes);
      piece_.number = number;
    }
    const auto rest = std::span(piece_.bytes).subspan(first % length * sizeof(float));
    const size_t size = std::min(rest.size(), bytes.size());
    std::copy_n(rest.begin(), size, bytes.begin());
    bytes = bytes.subspan(size);
    first += static_cast<int64_t>(size / sizeof(float));
  }
}

void FrozenWeights::computePiece(int64_t number) {
  if (const format::Buffer* buffer = controlBuffer(program_, program_.piece())) {
    const auto value = static_cast<int32_t>(number);
    device_.upload(*buffer, std::as_bytes(std::span(&value, 1)));
  }
  const Batch nothing;
  piece_.routine->stage({&nothing, 1});
  piece_.routine->start({.seed = seed_});
  piece_.routine->finish({});
}

void FrozenWeights::checkOriginalsAreKept() const {
  for (const auto& [weight, remainder] : set_) {
    if (remainder == Remainder::dropped)
      refuse("the frozen weight '{}' is held only rounded; to save it, make the trainer with "
             "TrainerOptions::keepOriginals",
             text(weight->tensor()->name()));
  }
}

} // namespace ingot
