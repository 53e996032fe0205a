#include "training/data/evaluation_epoch.h"

#include <ingot/error.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace ingot {

int64_t Data::readSamples(std::span<const int64_t> /*samples*/, BatchBuffer& /*buffer*/) const {
  throw InputError("data that overrides `unevenPass` must also override `readSamples`");
}

EvaluationEpoch::EvaluationEpoch(const Data& data, int64_t limit, bool takesPadding)
    : data_(data), size_(limit > 0 ? std::min(limit, data.size()) : data.size()),
      beforeRing_(size_) {
  const std::optional<Data::UnevenPass> uneven = data.unevenPass();
  if (!uneven)
    return;
  const auto [samples, batch, isPadded] = *uneven;
  if (limit > 0 && limit <= samples / batch)
    return;
  isPadded_ = isPadded && takesPadding;
  if (isPadded_)
    return;
  uneven_ = uneven;
  beforeRing_ = std::max<int64_t>((samples / batch) - 1, 0);
  const int64_t ring = samples - (beforeRing_ * batch);
  const int64_t common = std::gcd(ring, batch);
  size_ = beforeRing_ + (ring / common);
  ringWeight_ = static_cast<double>(common) / static_cast<double>(batch);
}

int64_t EvaluationEpoch::read(int64_t index, BatchBuffer& buffer) const {
  if (!uneven_)
    return data_.read(index, buffer);
  const int64_t ringStart = beforeRing_ * uneven_->batch;
  std::vector<int64_t> samples(uneven_->batch);
  std::iota(samples.begin(), samples.end(), index * uneven_->batch);
  if (index >= beforeRing_) {
    for (int64_t& sample : samples)
      sample = ringStart + ((sample - ringStart) % (uneven_->samples - ringStart));
  }
  return data_.readSamples(samples, buffer);
}

} // namespace ingot
