#pragma once

#include "runtime/device.h"

#include <ingot/batch.h>
#include <ingot/program.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace ingot {

/// Where in training an entry point runs. Random numbers follow from it.
struct Position {
  int64_t step = 0;
  int32_t microBatch = 0;
  int32_t microBatches = 1;
};

/// A program on its device, with its state initialised. It runs entry points, given by their
/// index or -1 for none, and moves tensors in and out; it knows nothing of training.
class Executor {
public:
  Executor(const Program& program, uint64_t seed, int threads);

  const format::Program& program() const { return program_; }
  uint64_t allocatedBytes() const { return device_->allocatedBytes(); }

  /// Throws an InputError unless every feed fits an input of the program and the entry lacks none.
  void checkFeeds(int entry, const Batch& batch) const;
  /// `batch` must have passed `checkFeeds`. Throws an InputError if an index was out of range;
  /// otherwise it allocates nothing.
  void run(int entry, const Batch& batch, const Position& position);

  std::vector<float> read(const format::Tensor& tensor) const;
  void write(const format::Tensor& tensor, std::span<const float> values);

  /// The first element of a buffer.
  template <class Value> Value readScalar(const format::Buffer& buffer) const {
    Value value = {};
    device_->download(buffer, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }
  void writeScalar(const format::Buffer& buffer, float value);

private:
  void initializeState();
  void setControl(int state, std::span<const int32_t> values);
  void uploadFeed(const format::Buffer& buffer, const Feed& feed);
  void checkIndices(const format::IndexCheck& check, const Position& position) const;

  const format::Program& program_;
  std::vector<TensorInfo> inputs_;
  uint64_t seed_;
  std::unique_ptr<Device> device_;
  std::vector<std::unique_ptr<PreparedEntry>> entries_;
};

} // namespace ingot
