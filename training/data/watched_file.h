#pragma once

#include "runtime/base/checksum.h"
#include "runtime/base/file.h"

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>

namespace ingot {

/// A file as it was when it was opened: a read gives those bytes, or throws an Error that names the
/// file. It is not mapped, since a mapping faults once somebody cuts the file.
class WatchedFile {
public:
  explicit WatchedFile(const std::filesystem::path& path);
  /// A file without a name, which nobody else can change.
  explicit WatchedFile(File temporary);

  uint64_t size() const { return opened_.st_size; }
  void read(uint64_t offset, std::span<std::byte> bytes) const;
  /// The checksum of all the file's bytes. Bytes that were read in order from the start are not
  /// read again.
  uint64_t checksum() const;

private:
  void check(const File& file) const;
  [[noreturn]] void failChanged() const;

  /// The path as it was given, and the absolute path. Both are empty for a temporary file.
  std::filesystem::path name_;
  std::filesystem::path path_;
  /// Absent when descriptors are scarce. Each read then opens the file.
  std::optional<File> file_;

  mutable std::mutex mutex_;
  mutable struct stat opened_ = {};
  mutable Checksum checksum_;
  mutable uint64_t checksummed_ = 0;
};

} // namespace ingot
