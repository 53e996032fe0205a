#pragma once

#include "runtime/device/device.h"
#include "runtime/executor/frozen_weights.h"
#include "runtime/program/partition.h"
#include "runtime/ranks/world.h"

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ingot {

/// A state as users and checkpoints see it, however the ranks share it out. A range starts at the
/// element `first` of the row-major whole, and `bytes` holds whole elements of its `wholeType`.
/// A call takes about as much memory again as its range.
class WholeTensor {
public:
  static constexpr int kEveryRank = -1;

  WholeTensor(const format::Program& program, const format::State& state, Device& device,
              FrozenWeights& frozen, const World& world)
      : program_(program), state_(state), device_(device), frozen_(frozen), world_(world) {}

  /// All ranks call it with the same range and `reader`. Only the reader's `bytes` are written. For
  /// a state without a partition, each reader gets its own copy, or that of its own pipeline.
  void read(int64_t first, std::span<std::byte> bytes, int reader = kEveryRank) const;
  /// Keeps what this rank holds of the range, in the state and in its 16-bit copy. Sends nothing.
  /// For a weight in NF4, the range must be whole blocks.
  void write(int64_t first, std::span<const std::byte> bytes) const;
  /// Gives a weight in NF4 its first values unless it has been set, so that one that is loaded
  /// never needs them. Sends nothing.
  void settle() const;

  DType dtype() const;

  /// The whole tensor, converted to float or int32_t, on every rank.
  template <class Number = float> std::vector<Number> readAll() const;
  /// `values` must have as many elements as the whole.
  template <class Number> void writeAll(std::span<const Number> values) const;

private:
  /// `read` and `write` in elements of the `storedShape`, which are of the `storedType`.
  void readStored(int64_t first, std::span<std::byte> bytes, int reader) const;
  void readFromOwnPipeline(std::span<const Run> runs, std::span<std::byte> bytes, int reader) const;
  void writeStored(int64_t first, std::span<const std::byte> bytes) const;
  DType storedType() const;
  /// These take the part of this rank's tensor from the first of `runs` to the last.
  size_t bytesOf(std::span<const Run> runs) const;
  format::Buffer bufferOf(std::span<const Run> runs) const;
  void download(std::span<const Run> runs, std::span<std::byte> bytes) const;
  void upload(std::span<const Run> runs, std::span<const std::byte> bytes) const;
  void writeCopy(int64_t first, std::span<const std::byte> bytes) const;

  const format::Program& program_;
  const format::State& state_;
  Device& device_;
  FrozenWeights& frozen_;
  const World& world_;
};

} // namespace ingot
