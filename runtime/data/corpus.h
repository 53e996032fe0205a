#pragma once

#include "runtime/file.h"

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// Mapped text files as one sequence of tokens.
class Corpus {
public:
  /// Throws an InputError for a file that is unreadable or empty, or has a token outside the
  /// vocabulary.
  Corpus(std::span<const std::filesystem::path> files, int64_t vocabulary);

  int64_t size() const { return parts_.back().end; }
  /// For messages: "'a.txt'" or "'a.txt' + 'b.txt'".
  const std::string& name() const { return name_; }

  /// Fills `tokens` with those from `offset` on.
  void read(int64_t offset, std::span<int32_t> tokens) const;
  /// A hash of the text, however it is cut into files. See `sampledChecksum`.
  uint64_t fingerprint(uint64_t seed) const;

private:
  struct Part {
    Mapping bytes;
    int64_t begin;
    int64_t end;
  };

  std::vector<Part> parts_;
  std::string name_;
};

} // namespace ingot
