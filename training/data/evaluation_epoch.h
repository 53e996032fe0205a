#pragma once

#include <ingot/data.h>

#include <cstdint>
#include <optional>

namespace ingot {

/// The micro-batches of an evaluation, in which every sample has the same weight.
///
/// Samples that fill no batch, and that no mask can pad, form a ring with the samples of the last
/// whole batch. Batches go round the ring until one ends at the ring's start, so each sample is in
/// equally many batches and never twice in one. For 6 samples in batches of 4 they are 0123, 4501
/// and 2345, each with a weight of 1/2.
class EvaluationEpoch {
public:
  /// `limit` is the most micro-batches of `data` to take, or 0.
  EvaluationEpoch(const Data& data, int64_t limit, bool takesPadding);

  bool isPadded() const { return isPadded_; }
  int64_t size() const { return size_; }
  int64_t read(int64_t index, BatchBuffer& buffer) const;
  double weight(int64_t index) const { return index < beforeRing_ ? 1 : ringWeight_; }

private:
  const Data& data_;
  int64_t size_;
  std::optional<Data::UnevenPass> uneven_;
  /// The micro-batches before the ring.
  int64_t beforeRing_;
  double ringWeight_ = 1;
  bool isPadded_ = false;
};

} // namespace ingot
