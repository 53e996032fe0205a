// A `.pt2` file, as `torch.export.save` writes it. Nothing in it that is pickled is ever opened.
#pragma once

#include "training/pt2/stored_tensors.h"

#include <ingot/program.h>

#include <filesystem>
#include <memory>

namespace ingot::pt2 {

/// All methods throw an InputError that names the file if it is damaged or past a limit. One thread
/// at a time may use an Archive.
class Archive {
public:
  explicit Archive(const std::filesystem::path& file);
  Archive(Archive&& other) noexcept;
  ~Archive();

  const std::filesystem::path& file() const;
  /// The exported program: "graph_module" and "schema_version", which has been checked.
  const nlohmann::json& program() const;

  /// Parameters, buffers and constants, with those of the state dict first and in its order.
  const std::vector<StoredTensor>& tensors() const;
  /// Null if there is none of this name.
  const StoredTensor* find(std::string_view name) const;

  /// The elements in row-major order, of a tensor of any floating-point type.
  std::vector<float> floats(const StoredTensor& tensor) const;
  /// Those of an integer or boolean tensor. An i64 that does not fit is an error.
  std::vector<int32_t> integers(const StoredTensor& tensor) const;
  /// Fills `bytes` with elements of the tensor's own type, from the row-major position `first` on.
  /// The checksum is compared when the last element is read.
  void read(const StoredTensor& tensor, int64_t first, std::span<std::byte> bytes) const;

  /// A checksum of the program and its constants, without the weights and the source lines.
  uint64_t fingerprint() const;
  /// What lets a program, and its checkpoints, give and take the module's state dict.
  Metadata stateDictMetadata() const;

private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

} // namespace ingot::pt2
