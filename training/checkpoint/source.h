// Tensors on the disk, read piece by piece.
#pragma once

#include "runtime/executor/executor.h"
#include "training/checkpoint/manifest.h"
#include "training/checkpoint/paths.h"
#include "training/checkpoint/safetensors.h"

#include <functional>
#include <map>
#include <span>

namespace ingot::checkpoint {

/// A tensor of a source, and the state that takes it.
struct Assignment {
  const ListedFile* file;
  const ListedTensor* tensor;
  const format::State* state;
};

/// The files of a checkpoint, or tensors from elsewhere, which have no checksums.
class Source {
public:
  /// Fills `bytes` with a tensor's elements, from the row-major position `first` on.
  using Reader =
      std::function<void(const std::string& tensor, int64_t first, std::span<std::byte> bytes)>;

  static Source ofCheckpoint(const Path& checkpoint);
  /// Lists every tensor as a parameter, and those of types that Ingot lacks in `foreign` instead.
  static Source ofFile(const Path& file);
  /// `name` is for messages. `read` may refuse the elements that it finds.
  static Source ofReader(const Path& name, std::vector<ListedTensor> tensors, Reader read);

  const Manifest& manifest() const { return manifest_; }
  /// The types of the tensors that Ingot cannot read, by name.
  const std::map<std::string, std::string>& foreign() const { return foreign_; }

  /// Reads a piece into the start of `buffer`. Throws a DamageError if it is not what was saved.
  std::span<const std::byte> read(const ListedFile& file, const ListedTensor& tensor,
                                  uint64_t piece, std::span<std::byte> buffer);
  /// Fills `bytes` with all of a tensor's elements, converted to `dtype`.
  void readWhole(const Assignment& assignment, DType dtype, std::span<std::byte> bytes);
  /// Throws a DamageError unless the file has the size and the header that were saved.
  const Safetensors& open(const ListedFile& file);

  /// Gives each assignment of a parameter the tensor of that parameter's average, if it has one.
  /// Throws an InputError if the source has no averages.
  void takeAverages(std::span<Assignment> assignments) const;
  /// The parameters, or their averages, and the user's states, by path.
  std::map<std::string, Assignment> weights(bool averaged) const;

  /// Sets the states, on all ranks together. Each rank reads the pieces that it holds a part of,
  /// and reads them twice: nothing changes until all ranks have checked their pieces. With
  /// `keepsKernels`, the device goes over to the checkpoint's kernels, which spoils the other
  /// states.
  void assign(std::vector<Assignment> assignments, const Executor& executor,
              bool keepsKernels = false);

private:
  Safetensors openChecked(const ListedFile& file) const;
  /// Every rank reads all that a Reader gives, which must be the same on all.
  void checkAlike(std::span<const Assignment> assignments, const World& world,
                  std::span<std::byte> buffer);

  Manifest manifest_;
  bool hasChecksums_ = true;
  Reader reader_;
  std::map<std::string, std::string> foreign_;
  std::map<std::string, Safetensors> open_;
};

[[noreturn]] void refuseWithoutAverages(const Path& weights);

/// Like `World::together`, but a DamageError keeps its type.
void together(const World& world, const std::function<void()>& work);

} // namespace ingot::checkpoint
