#include "runtime/data/corpus.h"

#include "runtime/data/files.h"
#include "runtime/data/fingerprint.h"
#include "runtime/data/token_writer.h"
#include "runtime/refuse.h"

#include <ingot/token_file.h>

#include <algorithm>

namespace ingot {

Corpus::Corpus(const Files& files, const TextOptions& options) {
  const std::vector<std::filesystem::path> paths = listDataFiles(files);
  name_ = nameOf(paths);
  const bool needsTokenizing = areDocuments(paths) || options.tokenizer != nullptr;
  const auto isTokenFile = [](const auto& path) { return kindOf(path) == FileKind::tokens; };
  for (auto path = paths.begin(); path != paths.end();) {
    if (isTokenFile(*path)) {
      add(Shard::ofTokenFile(*path++), options);
    } else if (needsTokenizing) {
      const auto end = std::find_if(path, paths.end(), isTokenFile);
      add(tokenizeToShard({std::exchange(path, end), end}, options.tokenizer), options);
    } else {
      add(Shard::ofText(*path++), options);
    }
  }

  const auto holdsBytes = [](const Part& part) { return part.shard.holdsBytes(); };
  const auto bytes = std::ranges::find_if(parts_, holdsBytes);
  const auto wider = std::ranges::find_if_not(parts_, holdsBytes);
  if (bytes != parts_.end() && wider != parts_.end())
    refuse("{} would be read as bytes, but {} holds a tokenizer's ids; give that tokenizer too",
           bytes->shard.name(), wider->shard.name());
}

void Corpus::add(Shard shard, const TextOptions& options) {
  if (options.tokenizer)
    shard.checkMadeBy(*options.tokenizer);
  shard.limitTo(options.vocabulary);
  const int64_t end = (parts_.empty() ? 0 : size()) + shard.size();
  const int64_t documentsEnd = (parts_.empty() ? 0 : documents()) + shard.documents();
  parts_.push_back({std::move(shard), end, documentsEnd});
}

bool Corpus::isText() const {
  return std::ranges::all_of(parts_, [](const Part& part) { return part.shard.isText(); });
}

void Corpus::read(int64_t offset, std::span<int32_t> tokens) const {
  for (auto part = std::ranges::upper_bound(parts_, offset, {}, &Part::end); !tokens.empty();
       ++part) {
    const int64_t count = std::min(std::ssize(tokens), part->end - offset);
    part->shard.read(offset - part->begin(), tokens.first(count), tokenPages_);
    tokens = tokens.subspan(count);
    offset += count;
  }
}

Document Corpus::document(int64_t index) const {
  const Part& part = *std::ranges::upper_bound(parts_, index, {}, &Part::documentsEnd);
  const Document own =
      part.shard.document(index - part.documentsEnd + part.shard.documents(), documentPages_);
  return {part.begin() + own.begin, part.begin() + own.targets, part.begin() + own.end};
}

uint64_t Corpus::fingerprint(uint64_t seed) const {
  for (const Part& part : parts_)
    if (!part.shard.isText())
      seed = part.shard.digest(seed);
  std::vector<int32_t> tokens;
  return sampledChecksum(size(), seed, [&](int64_t offset, int64_t count) {
    tokens.resize(count);
    read(offset, tokens);
    return std::as_bytes(std::span(tokens));
  });
}

} // namespace ingot
