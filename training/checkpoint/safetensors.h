// The safetensors format: the length of a JSON header in eight bytes, the header, and then the
// tensors' bytes with no gaps. All numbers are little-endian.
#pragma once

#include "runtime/base/file.h"

#include <ingot/program.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ingot {

struct StoredTensor {
  /// In the format's spelling, such as "BF16".
  std::string type;
  /// Absent for a type that Ingot does not compute in.
  std::optional<DType> dtype;
  Shape shape;
  /// In bytes from the start of the file.
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

/// A safetensors file from any source. Only its header is in memory.
class Safetensors {
public:
  /// Throws an InputError unless the header is sound and describes exactly the rest of the file.
  explicit Safetensors(const std::filesystem::path& path);

  const std::map<std::string, StoredTensor, std::less<>>& tensors() const { return tensors_; }
  /// All that comes before the tensors.
  std::string_view header() const { return header_; }
  /// Fills `bytes` from `offset` bytes into the tensor.
  void read(const StoredTensor& tensor, uint64_t offset, std::span<std::byte> bytes) const;

private:
  File file_;
  std::string header_;
  std::map<std::string, StoredTensor, std::less<>> tensors_;
};

struct HeaderEntry {
  std::string_view name;
  /// In the format's spelling.
  std::string_view type;
  Shape shape;
  uint64_t elementBytes = 0;
};

/// The header of a file that holds these tensors, in this order. Throws an InputError for a name
/// that the format cannot hold.
std::string safetensorsHeader(std::span<const TensorInfo> tensors, const Metadata& metadata = {});
std::string safetensorsHeader(std::span<const HeaderEntry> tensors, const Metadata& metadata);

/// The bytes of an array; nothing if a size is negative or the total would pass 2^63.
std::optional<uint64_t> bytesOfArray(const Shape& shape, uint64_t elementBytes);

} // namespace ingot
