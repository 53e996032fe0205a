#include "runtime/base/checksum.h"
#include "runtime/base/elements.h"
#include "runtime/base/random.h"
#include "runtime/base/refuse.h"
#include "runtime/program/feeds.h"
#include "training/data/batch_buffer.h"
#include "training/data/fingerprint.h"
#include "training/data/permutation.h"

#include <ingot/data.h>

#include <algorithm>

namespace ingot {

namespace {

int64_t countSamples(const Feed& array, const TensorInfo& input) {
  if (input.shape.empty() || elementCount(input.shape) == 0)
    refuse("the input '{}' is {}, which has no rows to put samples in", input.name,
           toString(input.shape));
  const int64_t sampleSize = elementCount(input.shape) / input.shape[0];
  const auto elements = static_cast<int64_t>(array.bytes.size() / elementSize(array.dtype));
  if (elements == 0 || elements % sampleSize != 0)
    refuse("the array '{}' has {} elements, which is not one or more samples of {}", array.name,
           elements, sampleSize);
  return elements / sampleSize;
}

} // namespace

MemoryData::MemoryData(Batch arrays, const Program& program, MemoryOptions options)
    : arrays_(std::move(arrays)), options_(std::move(options)) {
  if (arrays_.empty())
    refuse("data in memory needs at least one array");
  const std::vector<TensorInfo> inputs = program.inputs();
  for (const Feed& array : arrays_) {
    const TensorInfo& input = matchInput(inputs, arrays_, array);
    const int64_t samples = countSamples(array, input);
    if (samples_ != 0 && (samples != samples_ || input.shape[0] != rows_))
      refuse("'{}' has {} samples for batches of {}, but '{}' has {} for batches of {}", array.name,
             samples, input.shape[0], arrays_.front().name, samples_, rows_);
    samples_ = samples;
    rows_ = input.shape[0];
  }

  if (options_.mask.empty()) {
    if (samples_ < rows_)
      refuse("{} samples do not fill a batch of {}; name a mask input to pad it", samples_, rows_);
    return;
  }
  const TensorInfo& mask = findInput(inputs, options_.mask);
  if (mask.dtype != f32 || elementCount(mask.shape) != rows_)
    refuse("the mask '{}' must be f32 with one element for each of {} rows, not {} {}", mask.name,
           rows_, toString(mask.dtype), toString(mask.shape));
  if (findFeed(arrays_, mask.name))
    refuse("'{}' cannot be both an array and the mask", mask.name);
}

int64_t MemoryData::size() const {
  return (samples_ + (options_.mask.empty() ? 0 : rows_ - 1)) / rows_;
}

int64_t MemoryData::read(int64_t index, BatchBuffer& buffer) const {
  const RandomStream order = RandomStream(options_.seed).fork(index / size());
  const int64_t first = index % size() * rows_;
  std::vector<int64_t> samples(std::min(rows_, samples_ - first));
  for (int64_t position = first; int64_t& sample : samples) {
    sample = options_.shuffle ? permuted(position, samples_, order) : position;
    ++position;
  }
  return readSamples(samples, buffer);
}

std::optional<Data::UnevenPass> MemoryData::unevenPass() const {
  if (samples_ % rows_ == 0)
    return std::nullopt;
  return UnevenPass{.samples = samples_, .batch = rows_, .isPadded = !options_.mask.empty()};
}

int64_t MemoryData::readSamples(std::span<const int64_t> samples, BatchBuffer& buffer) const {
  const int64_t count = std::ssize(samples);
  buffer.clear();
  for (const Feed& array : arrays_) {
    const size_t sampleBytes = array.bytes.size() / samples_;
    const std::span<std::byte> rows = addElements(buffer, array.name, array.dtype,
                                                  rows_ * sampleBytes / elementSize(array.dtype));
    for (int64_t row = 0; row < rows_; ++row) {
      // Padding repeats real samples: zeros could give NaN, which no mask takes away.
      const int64_t sample = samples[row % count];
      std::copy_n(&array.bytes[sample * sampleBytes], sampleBytes, &rows[row * sampleBytes]);
    }
  }
  if (!options_.mask.empty()) {
    const std::span<float> mask = buffer.add<float>(options_.mask, rows_);
    std::ranges::fill(mask.first(count), 1.0F);
    std::ranges::fill(mask.subspan(count), 0.0F);
  }
  return count;
}

uint64_t MemoryData::fingerprint() const {
  // A sum, because the order of the arrays means nothing.
  uint64_t hash = Data::fingerprint();
  for (const Feed& array : arrays_)
    hash += checksumOf(array.bytes, checksumOf(std::as_bytes(std::span(array.name))));
  return hash;
}

bool MemoryData::matches(uint64_t stored) const {
  uint64_t sampled = Data::fingerprint();
  for (const Feed& array : arrays_)
    sampled += sampledChecksum(std::ssize(array.bytes), 0, [&](int64_t offset, int64_t count) {
      return array.bytes.subspan(offset, count);
    });
  return stored == sampled || stored == fingerprint();
}

} // namespace ingot
