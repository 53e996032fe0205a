#include "runtime/data/corpus.h"

#include "runtime/data/fingerprint.h"
#include "runtime/refuse.h"

#include <algorithm>

namespace ingot {

namespace {

void checkVocabulary(const std::filesystem::path& file, std::span<const uint8_t> text,
                     int64_t vocabulary) {
  // Every byte fits, so a large corpus is not read before it is needed.
  if (vocabulary > UINT8_MAX)
    return;
  const auto found = std::ranges::find_if(text, [&](uint8_t byte) { return byte >= vocabulary; });
  if (found != text.end())
    refuse("'{}' holds the byte {} at offset {}, outside the model's vocabulary of {}; a "
           "vocabulary of 256 covers any text",
           file.c_str(), *found, found - text.begin(), vocabulary);
}

} // namespace

Corpus::Corpus(std::span<const std::filesystem::path> files, int64_t vocabulary) {
  if (files.empty())
    refuse("text data needs at least one file");
  int64_t begin = 0;
  for (const std::filesystem::path& path : files) {
    if (path.extension() == ".bin")
      refuse("'{}' is named as a token file (.bin), which this release cannot read; give text",
             path.c_str());
    const File file = File::openToRead(path);
    if (file.size() == 0)
      refuse("'{}' is empty; give a file with text in it", path.c_str());
    Mapping bytes = file.map();
    const std::span text(bytes.get(), bytes.get_deleter().bytes);
    checkVocabulary(path, text, vocabulary);
    parts_.push_back({std::move(bytes), begin, begin + std::ssize(text)});
    begin += std::ssize(text);
    name_ += fmt::format("{}'{}'", name_.empty() ? "" : " + ", path.c_str());
  }
}

void Corpus::read(int64_t offset, std::span<int32_t> tokens) const {
  for (auto part = std::ranges::upper_bound(parts_, offset, {}, &Part::end); !tokens.empty();
       ++part) {
    const int64_t count = std::min(std::ssize(tokens), part->end - offset);
    std::copy_n(part->bytes.get() + (offset - part->begin), count, tokens.begin());
    tokens = tokens.subspan(count);
    offset += count;
  }
}

uint64_t Corpus::fingerprint(uint64_t seed) const {
  std::vector<int32_t> tokens;
  return sampledChecksum(size(), seed, [&](int64_t offset, int64_t count) {
    tokens.resize(count);
    read(offset, tokens);
    return std::as_bytes(std::span(tokens));
  });
}

} // namespace ingot
