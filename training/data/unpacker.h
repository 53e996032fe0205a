#pragma once

#include "training/data/watched_file.h"

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct z_stream_s; // NOLINT(readability-identifier-naming): zlib's.
struct ZSTD_DCtx_s;

namespace ingot {

/// Reads a file from its start to its end, and decompresses it if it is in gzip or zstd.
class Unpacker {
public:
  explicit Unpacker(std::filesystem::path path);

  /// Fills `bytes` and returns their number, which is less only at the end. Throws an InputError
  /// for compressed data that is damaged or cut short.
  size_t read(std::span<char> bytes);

  /// The share of the file that has been read.
  double progress() const {
    return static_cast<double>(offset_) / static_cast<double>(file_->size());
  }
  bool isCompressed() const { return gzip_ || zstd_; }
  const std::shared_ptr<const WatchedFile>& file() const { return file_; }

private:
  size_t readStored(std::span<char> bytes);
  /// These two decompress from `pending_`, and return the number of bytes that they made.
  size_t inflateInto(std::span<char> bytes);
  size_t decompressInto(std::span<char> bytes);
  [[noreturn]] void refuseDamaged(std::string_view reason) const;

  std::filesystem::path path_;
  std::shared_ptr<const WatchedFile> file_;
  uint64_t offset_ = 0;
  std::shared_ptr<z_stream_s> gzip_;
  std::shared_ptr<ZSTD_DCtx_s> zstd_;
  std::string packed_;
  std::span<char> pending_;
  /// A file may be several compressed streams joined, and must end at the end of a stream.
  bool isWithinStream_ = false;
};

} // namespace ingot
