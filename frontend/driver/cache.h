// Compiled programs kept on the disk, one file each, under a hash of all that decides their bytes.
#pragma once

#include "codegen/writer/program_writer.h"
#include "runtime/base/cache_folder.h"

#include <ingot/program.h>

#include <filesystem>
#include <optional>

namespace ingot::detail {

/// The place of one program in the cache. Any number of processes may share a cache, and one that
/// is damaged or cannot be written only costs time.
class CacheEntry {
public:
  /// The module must hold all its options. Gives nothing if the environment turns the cache off or
  /// names no folder, and throws an InputError for a bad INGOT_CACHE_MIB.
  static std::optional<CacheEntry> of(mlir::ModuleOp module, const codegen::Target& target,
                                      bool planOnly);

  std::optional<Program> load() const;
  /// Stores the program, and evicts the least recently used ones until the cache is within its
  /// limit.
  void store(const Program& program) const;

private:
  CacheEntry(std::filesystem::path file, CacheFolder folder)
      : file_(std::move(file)), folder_(std::move(folder)) {}

  std::filesystem::path file_;
  CacheFolder folder_;
};

} // namespace ingot::detail
