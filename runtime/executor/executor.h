#pragma once

#include "runtime/device/device.h"
#include "runtime/executor/whole_tensor.h"
#include "runtime/ranks/world.h"

#include <ingot/batch.h>
#include <ingot/program.h>

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace ingot {

/// A program on its device, with its state initialised. It runs entry points, given by their
/// index or -1 for none, and moves tensors in and out; it knows nothing of training. On several
/// ranks, all must construct it and run entries together, and all throw if one has bad input.
class Executor {
public:
  Executor(const Program& program, uint64_t seed, int threads,
           double timeoutSeconds = kDefaultTimeoutSeconds, bool keepsOriginals = false,
           bool tunes = false);

  const format::Program& program() const { return program_; }
  Device& device() const { return *device_; }
  int threads() const { return threads_; }
  const World& world() const { return world_; }
  const FrozenWeights& frozen() const { return *frozen_; }
  WholeTensor whole(const format::State& state) const {
    return {program_, state, *device_, *frozen_, world_};
  }

  /// Throws an InputError unless every feed fits an input of the program and the entry lacks none.
  void checkFeeds(int entry, const Batch& batch) const;
  /// `WholeTensor::settle` for all states. It must precede the inputs of any routine that reads
  /// them.
  void settleWeights() const;
  /// Runs one entry on one batch. Throws an InputError for a bad feed or index.
  void run(int entry, const Batch& batch, const Settings& settings);
  /// Runs an entry whose outputs are f32 scalars on each batch, so that a pipeline's stages work at
  /// once. Gives all outputs, batch after batch.
  std::vector<float> runEach(int entry, std::span<const Batch> batches, const Settings& settings);
  /// Waits for a routine of this device's. Throws an InputError if an index was out of range.
  void finish(PreparedRoutine& routine, std::span<std::byte> reports = {}) const;

  /// The entry that tells where this rank has an entry's outputs: itself, or a pipeline's task.
  const format::Entry& withOutputsOf(int entry) const;
  /// The part of a state that this rank holds.
  template <class Number = float> std::vector<Number> read(const format::Tensor& tensor) const;
  /// Throws an InputError unless there are as many values as the whole state has.
  void write(const format::State& state, std::span<const float> values);
  void write(const format::State& state, std::span<const int32_t> values);
  /// Copies a state from another executor, bit for bit.
  void copy(const format::State& state, const WholeTensor& from);

  /// Gives every element of a state the value that it has before the program initialises any.
  void reset(const format::State& state);

  /// The first element of a buffer.
  template <class Value> Value readScalar(const format::Buffer& buffer) const {
    Value value = {};
    device_->download(buffer, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }
  void writeScalar(const format::Buffer& buffer, float value);

private:
  int stage() const;
  void checkAllRunTheSame(const Program& program, uint64_t seed) const;
  template <class Number> void writeAll(const format::State& state, std::span<const Number> values);
  void initializeState(uint64_t seed);
  [[noreturn]] void refuseIndex(const BadIndex& bad) const;

  const format::Program& program_;
  /// The inputs of all entries, of which several may have one name.
  std::vector<TensorInfo> inputs_;
  World world_;
  int threads_ = 0;
  /// Until the state is initialised there is nothing to settle.
  mutable bool areWeightsSettled_ = true;
  std::unique_ptr<Device> device_;
  std::unique_ptr<FrozenWeights> frozen_;
  /// Each entry as a routine of its own.
  std::vector<std::unique_ptr<PreparedRoutine>> entries_;
  /// Those of `runEach`, by entry.
  std::map<int, std::unique_ptr<PreparedRoutine>> passes_;
};

} // namespace ingot
