// Where compiled programs and the choices of a GPU's kernels are kept between runs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace ingot {

struct CacheFolder {
  /// Nothing if the cache is off, or if the environment names no folder. Throws an InputError for a
  /// bad INGOT_CACHE_MIB.
  static std::optional<CacheFolder> find();

  /// It may not exist yet.
  std::filesystem::path path;
  /// Of all programs together, in bytes.
  uint64_t limit = 0;
};

/// Programs hold native code, so each folder that this makes is its owner's alone. False if it
/// fails.
bool createPrivateFolders(const std::filesystem::path& path);

} // namespace ingot
