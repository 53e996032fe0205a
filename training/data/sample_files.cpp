#include "training/data/sample_files.h"

#include "runtime/base/elements.h"
#include "runtime/base/refuse.h"
#include "training/data/data_file.h"
#include "training/data/fingerprint.h"
#include "training/data/packing.h"

#include <fmt/format.h>
#include <ingot/tensor_data.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

namespace ingot {

namespace {

/// "f32 [samples,32,32,3]"
std::string describeSamples(const TensorInfo& input) {
  return fmt::format("{} [samples{}{}]", toString(input.dtype), input.shape.size() > 1 ? "," : "",
                     fmt::join(std::span(input.shape).subspan(1), ","));
}

Convert converterFor(const std::filesystem::path& path, const StoredTensor& tensor,
                     const TensorInfo& input) {
  if (tensor.shape.size() != input.shape.size() ||
      !std::equal(tensor.shape.begin() + 1, tensor.shape.end(), input.shape.begin() + 1))
    refuse("'{}' in '{}' has the shape {}, but the model takes {}", input.name, path.c_str(),
           toString(tensor.shape), describeSamples(input));
  std::vector<std::string_view> accepted;
  for (const Conversion& conversion : conversions()) {
    if (conversion.input == input.dtype && conversion.stored == tensor.type)
      return conversion.convert;
    if (conversion.input == input.dtype)
      accepted.push_back(conversion.stored);
  }
  refuse("'{}' in '{}' has the type {}, but the model takes {}; save it as {}", input.name,
         path.c_str(), tensor.type, toString(input.dtype),
         fmt::format("{}", fmt::join(accepted, ", ")));
}

bool isSampleWeights(const TensorInfo& input) {
  return input.name == kSampleWeights && input.dtype == f32 && input.shape.size() == 1;
}

} // namespace

SampleFiles::SampleFiles(const Files& files, std::vector<TensorInfo> inputs)
    : name_(nameOf(files.paths)), inputs_(std::move(inputs)) {
  std::ranges::sort(inputs_, {}, &TensorInfo::name);
  checkInputs();
  if (files.paths.empty())
    refuse("tensor data needs at least one file");
  for (const std::filesystem::path& path : files.paths) {
    shards_.push_back(open(path));
    addToChecksum(shards_.back());
  }
}

void SampleFiles::checkInputs() const {
  if (std::ranges::all_of(inputs_, isSampleWeights))
    refuse("the model has no input that {} could feed", name_);
  for (const TensorInfo& input : inputs_) {
    if (input.shape.empty() || elementCount(input.shape) == 0)
      refuse("the input '{}' is {}, which has no rows to put samples in", input.name,
             toString(input.shape));
    if (input.shape.front() != batch())
      refuse("the input '{}' has {} rows and '{}' has {}, so samples cannot fill both",
             inputs_.front().name, batch(), input.name, input.shape.front());
  }
}

SampleFiles::Shard SampleFiles::open(const std::filesystem::path& path) const {
  Shard shard = {.path = path,
                 .file = std::make_unique<const WatchedFile>(path),
                 .begin = shards_.empty() ? 0 : samples()};
  const Safetensors file(path);
  std::string_view first;
  int64_t count = 0;
  for (const TensorInfo& input : inputs_) {
    const auto found = file.tensors().find(input.name);
    if (found == file.tensors().end()) {
      if (!isSampleWeights(input))
        refuse("'{}' lacks the tensor '{}', {}", path.c_str(), input.name, describeSamples(input));
      shard.columns.emplace_back();
      continue;
    }
    const StoredTensor& tensor = found->second;
    shard.columns.push_back(
        {tensor.type, tensor.offset, tensor.bytes, converterFor(path, tensor, input)});
    if (tensor.shape.front() == 0)
      refuse("'{}' in '{}' has no samples", input.name, path.c_str());
    if (count > 0 && tensor.shape.front() != count)
      refuse("'{}' has {} samples of '{}', but {} of '{}'", path.c_str(), count, first,
             tensor.shape.front(), input.name);
    first = input.name;
    count = tensor.shape.front();
  }
  shard.end = shard.begin + count;
  return shard;
}

void SampleFiles::addToChecksum(const Shard& shard) {
  constexpr uint64_t kPartBytes = 1 << 18;
  // Reads in the file's order, so that the file computes its own checksum on the way.
  std::vector<size_t> order(inputs_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t input) { return shard.columns[input].offset; });
  std::vector<uint64_t> checksums(inputs_.size());
  std::vector<std::byte> part;
  uint64_t offset = 0;
  for (const size_t input : order) {
    const Column& column = shard.columns[input];
    for (const uint64_t end = column.offset + column.bytes; offset < end; offset += part.size()) {
      const bool isWithin = offset >= column.offset;
      part.resize(std::min(kPartBytes, (isWithin ? end : column.offset) - offset));
      shard.file->read(offset, part);
      if (isWithin)
        checksums[input] = checksumOf(part, checksums[input]);
    }
    checksums[input] = checksumOf(std::as_bytes(std::span(column.type)), checksums[input]);
  }
  shard.file->checksum();
  checksum_ = checksumOf(std::as_bytes(std::span(checksums)), checksum_);
}

void SampleFiles::checkLabelsAreNoCopy() const {
  for (const Shard& shard : shards_)
    checkLabelsAreNoCopy(shard);
}

void SampleFiles::checkLabelsAreNoCopy(const Shard& shard) const {
  constexpr int64_t kMostSamples = 256;
  constexpr int64_t kFewestSigns = 4;
  const auto ids = std::ranges::find(inputs_, "ids", &TensorInfo::name);
  const auto labels = std::ranges::find(inputs_, "labels", &TensorInfo::name);
  if (ids == inputs_.end() || labels == inputs_.end() || ids->dtype != i32 ||
      labels->dtype != i32 || ids->shape != labels->shape)
    return;
  std::vector<int32_t> given(elementCount(ids->shape) / batch());
  std::vector<int32_t> wanted(given.size());
  // Where an id repeats, copied and shifted labels agree, so that position is no evidence.
  int64_t signs = 0;
  const int64_t stride = ((shard.end - shard.begin - 1) / kMostSamples) + 1;
  for (int64_t sample = shard.begin; sample < shard.end; sample += stride) {
    read(ids - inputs_.begin(), sample, std::as_writable_bytes(std::span(given)));
    read(labels - inputs_.begin(), sample, std::as_writable_bytes(std::span(wanted)));
    for (size_t at = 0; at + 1 < given.size(); ++at) {
      if (wanted[at] != kPaddingLabel && wanted[at] != given[at])
        return;
      signs += wanted[at] == given[at] && given[at] != given[at + 1] ? 1 : 0;
    }
  }
  if (signs >= kFewestSigns)
    refuse("the 'labels' in '{}' equal its 'ids', so the model would learn to copy; transformers "
           "shifts them itself, but here each must be the token to predict: for a language model, "
           "set labels[:, :-1] = labels[:, 1:].clone() and labels[:, -1] = -100",
           shard.path.c_str());
}

bool SampleFiles::hasSampleWeights() const { return std::ranges::any_of(inputs_, isSampleWeights); }

void SampleFiles::read(size_t input, int64_t sample, std::span<std::byte> row) const {
  const Shard& shard = *std::ranges::upper_bound(shards_, sample, {}, &Shard::end);
  const Column& column = shard.columns[input];
  if (column.bytes == 0) {
    storeElement(f32, 1, row.data());
    return;
  }
  thread_local std::vector<std::byte> stored;
  stored.resize(column.bytes / (shard.end - shard.begin));
  shard.file->read(column.offset + ((sample - shard.begin) * stored.size()), stored);
  if (!column.convert(stored, row))
    refuse("sample {} of '{}' in '{}' has a value too large for {}", sample - shard.begin,
           inputs_[input].name, shard.path.c_str(), toString(inputs_[input].dtype));
}

uint64_t SampleFiles::sampledFingerprint(uint64_t seed) const {
  std::vector<std::byte> part;
  for (const Shard& shard : shards_) {
    for (const Column& column : shard.columns)
      seed = sampledChecksum(column.bytes, seed, [&](int64_t offset, int64_t count) {
        part.resize(count);
        shard.file->read(column.offset + offset, part);
        return std::span<const std::byte>(part);
      });
  }
  return seed;
}

} // namespace ingot
