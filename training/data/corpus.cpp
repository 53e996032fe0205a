#include "training/data/corpus.h"

#include "runtime/base/refuse.h"
#include "training/data/documents.h"
#include "training/data/fingerprint.h"
#include "training/data/token_cache.h"

#include <algorithm>

namespace ingot {

namespace {

/// Or else both must be bytes.
void checkBothAreIds(const Shard& one, const Shard& other) {
  if (one.holdsBytes() != other.holdsBytes())
    refuse("{} would be read as bytes, but {} holds a tokenizer's ids; give that tokenizer too",
           (one.holdsBytes() ? one : other).name(), (one.holdsBytes() ? other : one).name());
}

} // namespace

Corpus::Corpus(const Files& files, const TextOptions& options) : tokenizing_(options.tokenizing) {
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
    if (!needsTokenizing) {
      addBytes(texts, options);
      continue;
    }
    auto [shard, wasCached] = tokenizeToShard(texts, options.tokenizer, tokenizing_);
    cachedTokens_ += wasCached ? shard.size() : 0;
    addTokens(std::move(shard), options);
    parts_.back().sources.assign(texts.begin(), texts.end());
  }

  for (const Part& part : parts_)
    checkBothAreIds(part.shard, parts_.front().shard);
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

bool Corpus::holdsChats() const {
  return std::ranges::any_of(parts_, [](const Part& part) { return part.shard.holdsChats(); });
}

void Corpus::checkMadeLike(const Corpus& other) const {
  for (const Part& part : parts_) {
    checkBothAreIds(part.shard, other.parts_.front().shard);
    part.shard.checkMadeLike(other.parts_.front().shard);
  }
}

void Corpus::readWith(void (Shard::*readPart)(int64_t, std::span<int32_t>) const, int64_t offset,
                      std::span<int32_t> tokens) const {
  for (auto part = std::ranges::upper_bound(parts_, offset, {}, &Part::end); !tokens.empty();
       ++part) {
    const int64_t count = std::min(std::ssize(tokens), part->end - offset);
    (part->shard.*readPart)(offset - part->begin(), tokens.first(count));
    tokens = tokens.subspan(count);
    offset += count;
  }
}

void Corpus::read(int64_t offset, std::span<int32_t> tokens) const {
  readWith(&Shard::read, offset, tokens);
}

void Corpus::readLabels(int64_t offset, std::span<int32_t> labels) const {
  readWith(&Shard::readLabels, offset, labels);
}

void Corpus::forEachDocument(
    const std::function<void(const Document&, int64_t index)>& visit) const {
  constexpr int64_t kMostAtOnce = 4096;
  std::vector<Document> documents;
  int64_t index = 0;
  for (const Part& part : parts_) {
    while (index < part.documentsEnd) {
      documents.resize(std::min(kMostAtOnce, part.documentsEnd - index));
      part.shard.read(index - part.documentsEnd + part.shard.documents(), documents);
      const int64_t start = part.begin();
      for (const auto [begin, targets, end, isChat] : documents)
        visit({start + begin, start + targets, start + end, isChat}, index++);
    }
  }
}

std::string Corpus::placeOfChat(int64_t index) const {
  auto part = parts_.begin();
  int64_t inPart = 0;
  std::string place;
  forEachDocument([&](const Document& document, int64_t number) {
    for (; number >= part->documentsEnd; ++part)
      inPart = 0;
    if (document.isChat && index-- == 0)
      place = part->sources.empty() ? fmt::format("{}, chat {}", part->shard.name(), inPart + 1)
                                    : ingot::placeOfChat(part->sources, tokenizing_, inPart);
    inPart += document.isChat ? 1 : 0;
  });
  return place;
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
