#include "training/data/corpus.h"

#include "runtime/base/refuse.h"
#include "training/data/fingerprint.h"
#include "training/data/token_writer.h"

#include <algorithm>

namespace ingot {

Corpus::Corpus(const Files& files, const TextOptions& options) {
  const std::vector<DataFile> opened = openDataFiles(files);
  name_ = nameOf(opened);
  const bool needsTokenizing = areDocuments(opened) || options.tokenizer != nullptr;
  for (auto file = opened.begin(); file != opened.end();) {
    if (file->kind == DataKind::tokens) {
      addTokens(Shard::ofTokenFile(file++->path, options.idBytes), options);
      continue;
    }
    const auto end = std::ranges::find(file, opened.end(), DataKind::tokens, &DataFile::kind);
    const std::span<const DataFile> texts(std::exchange(file, end), end);
    if (needsTokenizing)
      addTokens(tokenizeToShard(texts, options.tokenizer), options);
    else
      addBytes(texts, options);
  }

  const auto holdsBytes = [](const Part& part) { return part.shard.holdsBytes(); };
  const auto bytes = std::ranges::find_if(parts_, holdsBytes);
  const auto wider = std::ranges::find_if_not(parts_, holdsBytes);
  if (bytes != parts_.end() && wider != parts_.end())
    refuse("{} would be read as bytes, but {} holds a tokenizer's ids; give that tokenizer too",
           bytes->shard.name(), wider->shard.name());
}

void Corpus::addBytes(std::span<const DataFile> files, const TextOptions& options) {
  // One temporary file serves all parts, since each such file has to stay open.
  std::optional<File> copy;
  if (!std::ranges::all_of(files, &DataFile::isPlain))
    copy = File::temporary();
  for (const DataFile& file : files) {
    DataText text(file.path);
    std::string_view part = text.next();
    if (part.empty())
      refuse("'{}' has no text to learn from; give a file with text in it", file.path.c_str());
    for (; !part.empty(); part = text.next()) {
      checksum_.add(std::as_bytes(std::span(part)));
      if (copy)
        copy->write(std::as_bytes(std::span(part)));
    }
    if (!copy)
      add(Shard::ofText(text.file(), nameOf({&file, 1})), options);
  }
  if (copy)
    add(Shard::ofText(std::make_shared<const WatchedFile>(std::move(*copy)), nameOf(files)),
        options);
}

void Corpus::addTokens(Shard shard, const TextOptions& options) {
  add(std::move(shard), options);
  const uint64_t checksum = parts_.back().shard.checksum();
  checksum_.add(std::as_bytes(std::span(&checksum, 1)));
}

void Corpus::add(Shard shard, const TextOptions& options) {
  if (options.tokenizer)
    shard.checkMadeBy(*options.tokenizer);
  else if (!parts_.empty())
    shard.checkMadeLike(parts_.back().shard);
  prefix_ = options.tokenizer ? std::ssize(options.tokenizer->prefix())
                              : std::max(prefix_, shard.prefix());
  shard.limitTo(options.vocabulary);
  const int64_t end = (parts_.empty() ? 0 : size()) + shard.size();
  const int64_t documentsEnd = (parts_.empty() ? 0 : documents()) + shard.documents();
  parts_.push_back({std::move(shard), end, documentsEnd});
}

bool Corpus::isText() const {
  return std::ranges::all_of(parts_, [](const Part& part) { return part.shard.isText(); });
}

std::optional<uint64_t> Corpus::madeBy() const {
  if (parts_.front().shard.holdsBytes())
    return std::nullopt;
  const auto known =
      std::ranges::find_if(parts_, [](const Part& part) { return part.shard.madeBy() != 0; });
  return known == parts_.end() ? 0 : known->shard.madeBy();
}

void Corpus::read(int64_t offset, std::span<int32_t> tokens) const {
  for (auto part = std::ranges::upper_bound(parts_, offset, {}, &Part::end); !tokens.empty();
       ++part) {
    const int64_t count = std::min(std::ssize(tokens), part->end - offset);
    part->shard.read(offset - part->begin(), tokens.first(count));
    tokens = tokens.subspan(count);
    offset += count;
  }
}

std::vector<Document> Corpus::documents(int64_t first, int64_t most) const {
  const Part& part = *std::ranges::upper_bound(parts_, first, {}, &Part::documentsEnd);
  std::vector<Document> documents(std::min(most, part.documentsEnd - first));
  part.shard.read(first - part.documentsEnd + part.shard.documents(), documents);
  for (Document& own : documents)
    own = {part.begin() + own.begin, part.begin() + own.targets, part.begin() + own.end};
  return documents;
}

uint64_t Corpus::sampledFingerprint(uint64_t seed) const {
  for (const Part& part : parts_)
    if (!part.shard.isText())
      seed = part.shard.sampledDigest(seed);
  std::vector<int32_t> tokens;
  return sampledChecksum(size(), seed, [&](int64_t offset, int64_t count) {
    tokens.resize(count);
    read(offset, tokens);
    return std::as_bytes(std::span(tokens));
  });
}

} // namespace ingot
