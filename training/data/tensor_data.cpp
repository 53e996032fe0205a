#include "runtime/program/feeds.h"
#include "training/data/batch_buffer.h"
#include "training/data/fingerprint.h"
#include "training/data/held_out.h"
#include "training/data/packing.h"
#include "training/data/permutation.h"
#include "training/data/sample_files.h"

#include <ingot/state_dict.h>
#include <ingot/tensor_data.h>

#include <algorithm>

namespace ingot {

namespace {

/// Gives the ignored label to the rows from `count` on, and counts the targets that are left.
int64_t maskLabels(std::span<std::byte> bytes, int64_t count, int64_t rows) {
  const std::span labels(reinterpret_cast<int32_t*>(bytes.data()), bytes.size() / sizeof(int32_t));
  std::ranges::fill(labels.subspan(labels.size() / rows * count), kPaddingLabel);
  return std::ssize(labels) - std::ranges::count(labels, kPaddingLabel);
}

TensorOptions fittedTo(const Program& program, TensorOptions options) {
  options.labelsMayEqualIds |= program.metadata().contains(kStateDictKey);
  return options;
}

} // namespace

TensorData::TensorData(const Files& files, std::vector<TensorInfo> inputs, TensorOptions options)
    : files_(std::make_shared<const SampleFiles>(files, std::move(inputs))),
      options_(std::move(options)) {
  if (!options_.labelsMayEqualIds)
    files_->checkLabelsAreNoCopy();
  if (!options_.labels.empty() && findInput(files_->inputs(), options_.labels).dtype != i32)
    refuse("the labels '{}' must be an i32 input", options_.labels);
  const int64_t total = files_->samples();
  const int64_t held = heldOutCount(total, options_.heldOut, options_.maxHeldOut);
  end_ = total - std::max<int64_t>(held, options_.heldOut > 0 ? 1 : 0);
  if (options_.mayHoldOutNone && !canMask() && held < batch())
    end_ = total;
  if (end_ == 0)
    refuse("{} is too short to split: all of its {} samples would be held out; give more, or hold "
           "out another share or none",
           files_->name(), total);
}

TensorData::TensorData(const Files& files, const Program& program, TensorOptions options)
    : TensorData(files, program.inputs(), fittedTo(program, std::move(options))) {}

TensorData TensorData::inOrder() const {
  TensorData ordered = *this;
  ordered.inOrder_ = true;
  if (ordered.size() == 0)
    refuse("{} samples of {} do not fill a batch of {} to evaluate; give more, or weigh the loss "
           "by the input '{}'",
           samples(), files_->name(), files_->batch(), kSampleWeights);
  return ordered;
}

bool TensorData::holdsOut() const { return end_ < files_->samples(); }

TensorData TensorData::heldOut() const {
  if (!holdsOut())
    refuse("no part of {} is held out; set TensorOptions::heldOut", files_->name());
  TensorData tail = *this;
  tail.begin_ = end_;
  tail.end_ = files_->samples();
  return tail.inOrder();
}

bool TensorData::canMask() const { return files_->hasSampleWeights() || !options_.labels.empty(); }

int64_t TensorData::samplesLeftOut() const {
  return inOrder_ && !canMask() ? samples() % files_->batch() : 0;
}

int64_t TensorData::batch() const { return files_->batch(); }

int64_t TensorData::size() const {
  return (samples() - samplesLeftOut() + files_->batch() - 1) / files_->batch();
}

int64_t TensorData::sampleAt(int64_t place) const {
  if (inOrder_)
    return place;
  const RandomStream order = RandomStream(options_.seed).fork(place / samples());
  return permuted(place % samples(), samples(), order);
}

int64_t TensorData::read(int64_t index, BatchBuffer& buffer) const {
  const int64_t rows = files_->batch();
  int64_t place = (inOrder_ ? index % size() : index) * rows;
  std::vector<int64_t> chosen(inOrder_ ? std::min(rows, samples() - place) : rows);
  std::ranges::generate(chosen, [&] { return sampleAt(place++); });
  return readSamples(chosen, buffer);
}

std::optional<Data::UnevenPass> TensorData::unevenPass() const {
  if (samples() % files_->batch() == 0)
    return std::nullopt;
  return UnevenPass{.samples = samples(),
                    .batch = files_->batch(),
                    .isPadded = inOrder_ && samplesLeftOut() == 0};
}

int64_t TensorData::readSamples(std::span<const int64_t> samples, BatchBuffer& buffer) const {
  const int64_t rows = files_->batch();
  const int64_t count = std::ssize(samples);
  int64_t counted = count;
  buffer.clear();
  for (size_t i = 0; i < files_->inputs().size(); ++i) {
    const auto& [name, dtype, shape] = files_->inputs()[i];
    const std::span<std::byte> bytes = addElements(buffer, name, dtype, elementCount(shape));
    const size_t rowBytes = bytes.size() / rows;
    // Padding repeats real samples: zeros could give NaN, which no mask takes away.
    for (int64_t row = 0; row < rows; ++row)
      files_->read(i, begin_ + samples[row % count], bytes.subspan(row * rowBytes, rowBytes));
    if (name == kSampleWeights)
      std::ranges::fill(bytes.subspan(count * rowBytes), std::byte{0});
    else if (name == options_.labels)
      counted = maskLabels(bytes, count, rows);
  }
  return counted;
}

uint64_t TensorData::fingerprint() const {
  return fingerprintOf(files_->checksum(), {files_->batch(), begin_, end_, inOrder_ ? 1 : 0,
                                            inOrder_ ? 0 : static_cast<int64_t>(options_.seed)});
}

bool TensorData::matches(uint64_t stored) const {
  return stored == fingerprint() ||
         stored ==
             files_->sampledFingerprint(Data::fingerprint() + static_cast<uint64_t>(samples()));
}

} // namespace ingot
