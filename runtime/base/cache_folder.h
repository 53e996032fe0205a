// Where compiled programs, tokenised data and the choices of a GPU's kernels are kept between runs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace ingot {

struct CacheFolder {
  /// Nothing if the cache is off, or if the environment names no folder. Throws an InputError for a
  /// bad INGOT_CACHE_MIB.
  static std::optional<CacheFolder> find();
  /// Makes an entry the last that `trim` removes.
  static void markUsed(const std::filesystem::path& entry);

  /// Removes the least recently used entries until they are within the limit. An entry's name is 32
  /// hexadecimal digits and the extension; the folder may hold other files.
  void trim(std::string_view extension) const;

  /// It may not exist yet.
  std::filesystem::path path;
  /// Of all entries with one extension, in bytes.
  uint64_t limit = 0;
};

/// Programs hold native code, so each folder that this makes is its owner's alone. False if it
/// fails.
bool createPrivateFolders(const std::filesystem::path& path);

} // namespace ingot
