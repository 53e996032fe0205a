// Data for any model: named tensors from safetensors files, and random ones.
#pragma once

#include <ingot/data.h>
#include <ingot/program.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace ingot {

/// The name of an f32 input [batch] by which a loss weights its samples. Both kinds of data feed it
/// themselves: 1 for a sample, and 0 for a row that only fills up a batch.
inline constexpr const char* kSampleWeights = "sample_weights";

/// The values in [low, high).
struct InputRange {
  double low = 0;
  double high = 0;
};
using InputRanges = std::map<std::string, InputRange, std::less<>>;

/// Lets a program tell RandomData what its inputs may hold.
void storeRanges(const InputRanges& ranges, Metadata& metadata);
/// The stored ranges, and the valid indices of each other input that is used as an index.
InputRanges rangesOf(const Program& program);

/// Inputs that are uniform in their ranges, for measuring speed. An f32 input without a range is in
/// [-1, 1), and an i32 input needs one. An epoch never ends.
class RandomData : public Data {
public:
  RandomData(std::vector<TensorInfo> inputs, InputRanges ranges, uint64_t seed = 0);
  explicit RandomData(const Program& program, uint64_t seed = 0);

  int64_t size() const override;
  int64_t read(int64_t index, BatchBuffer& buffer) const override;

private:
  std::vector<TensorInfo> inputs_;
  InputRanges ranges_;
  uint64_t seed_;
};

struct TensorOptions {
  uint64_t seed = 0;
  /// The share of the samples, from their end, that is kept out of training for
  /// `TensorData::heldOut`.
  double heldOut = 0;
  /// The most samples that are held out; 0: no limit.
  int64_t maxHeldOut = 0;
  /// An i32 input of labels for a cross-entropy. Rows that fill up a batch get the ignored label,
  /// and `read` counts the other labels instead of the samples.
  std::string labels = {};
  /// Holds out nothing if the share is less than a batch, and no mask can fill that up.
  bool mayHoldOutNone = false;
  /// For a model that may shift its "labels" itself. Otherwise a copy of the "ids" is refused.
  bool labelsMayEqualIds = false;
};

class SampleFiles;

/// Safetensors files that hold a tensor [samples, ...] for each input [batch, ...]; other tensors
/// are ignored. Any floating-point type serves an f32 input, and any integer type an i32 one.
/// The files are read where they lie, and `read` throws an Error once one has changed.
///
/// Each epoch visits all samples once, in an order of its own, and a batch may span two epochs.
class TensorData : public Data {
public:
  TensorData(const Files& files, std::vector<TensorInfo> inputs, TensorOptions options = {});
  TensorData(const Files& files, const Program& program, TensorOptions options = {});

  /// The same samples for evaluation: one epoch holds each once. A last partial batch is left out,
  /// unless `kSampleWeights` or `TensorOptions::labels` can mask its other rows. `validate` counts
  /// it either way.
  TensorData inOrder() const;
  /// The held-out tail, in order.
  TensorData heldOut() const;
  bool holdsOut() const;
  /// The samples that this object reads, and those of them that fill no batch and are left out.
  int64_t samples() const { return end_ - begin_; }
  int64_t samplesLeftOut() const;
  /// The samples of a micro-batch.
  int64_t batch() const;

  int64_t size() const override;
  int64_t read(int64_t index, BatchBuffer& buffer) const override;
  /// Covers all of each tensor, as it was when it was opened.
  uint64_t fingerprint() const override;
  bool matches(uint64_t stored) const override;
  std::optional<UnevenPass> unevenPass() const override;
  int64_t readSamples(std::span<const int64_t> samples, BatchBuffer& buffer) const override;

private:
  int64_t sampleAt(int64_t place) const;
  bool canMask() const;

  std::shared_ptr<const SampleFiles> files_;
  TensorOptions options_;
  int64_t begin_ = 0;
  int64_t end_ = 0;
  bool inOrder_ = false;
};

} // namespace ingot
