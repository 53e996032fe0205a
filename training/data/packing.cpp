#include "training/data/packing.h"

#include "training/data/spool.h"

#include <algorithm>

namespace ingot {

namespace {

/// The first of a document's tokens that gets a place. If the document's start is cut, the `prefix`
/// is written over the first places, so more of the prompt than the prefix's length is kept.
int64_t firstKept(const Document& document, int64_t seq, int64_t prefix) {
  const int64_t toFit = document.end - 1 - seq;
  const int64_t latest = document.targets - std::max(seq / 2, prefix + 1);
  return std::max(document.begin, std::min(toFit, latest));
}

int64_t prefixOf(const Corpus& corpus, int64_t seq) { return std::min(corpus.prefix(), seq - 1); }

/// Reads the documents [first, end), many at a time.
class DocumentReader {
public:
  DocumentReader(const Corpus& corpus, int64_t first, int64_t end)
      : corpus_(corpus), unread_(first), end_(end) {}

  Document next() {
    constexpr int64_t kMostAtOnce = 4096;
    if (taken_ == documents_.size()) {
      documents_ = corpus_.documents(unread_, std::min(kMostAtOnce, end_ - unread_));
      unread_ += std::ssize(documents_);
      taken_ = 0;
    }
    return documents_[taken_++];
  }

private:
  const Corpus& corpus_;
  int64_t unread_;
  int64_t end_;
  std::vector<Document> documents_;
  size_t taken_ = 0;
};

} // namespace

Packing::Packing(const Corpus& corpus, TokenShape shape, int64_t heldOutFrom) {
  Spool table(File::temporary());
  Row row = {};
  int64_t room = 0;
  bool wasHeldOut = false;
  DocumentReader documents(corpus, 0, corpus.documents());
  for (int64_t index = 0; index < corpus.documents(); ++index) {
    const Document document = documents.next();
    const int64_t places = document.end - 1 - document.begin;
    const bool startsRow = places <= shape.seq || document.targets > document.begin + 1;
    const bool isHeldOut = index > 0 && document.end > heldOutFrom;
    if (!shape.documents || isHeldOut != wasHeldOut || (places > room && startsRow))
      room = 0;
    wasHeldOut = isHeldOut;

    int64_t at = firstKept(document, shape.seq, prefixOf(corpus, shape.seq));
    cutPrompts_ += at > document.begin ? 1 : 0;
    while (at < document.end - 1) {
      if (room == 0) {
        if (rows_++ > 0)
          table.append(row);
        row = {.begin = at, .document = index};
        room = shape.seq;
      }
      const int64_t taken = std::min(room, document.end - 1 - at);
      at += taken;
      room -= taken;
      row.end = at + 1;
      row.documentsEnd = index + 1;
    }
    if (!isHeldOut)
      trainingRows_ = rows_;
  }
  table.append(row);
  table_ = std::move(table.flush());
}

int64_t Packing::read(const Corpus& corpus, int64_t index, const TokenArrays& row) const {
  Row stored = {};
  table_->read(index * sizeof stored, std::as_writable_bytes(std::span(&stored, 1)));
  DocumentReader documents(corpus, stored.document, stored.documentsEnd);
  int64_t place = 0;
  int64_t targets = 0;
  int32_t number = 0;
  for (int64_t at = stored.begin; at < stored.end; ++number) {
    const Document document = documents.next();
    const int64_t places = std::min(document.end, stored.end) - 1 - at;
    const int64_t masked = std::clamp<int64_t>(document.targets - 1 - at, 0, places);
    corpus.read(at, row.ids.subspan(place, places));
    if (const int64_t seq = std::ssize(row.ids), prefix = prefixOf(corpus, seq);
        at > document.begin && at == firstKept(document, seq, prefix))
      corpus.read(document.begin, row.ids.subspan(place, prefix));
    corpus.read(at + 1 + masked, row.labels.subspan(place + masked, places - masked));
    if (!row.documents.empty())
      std::ranges::fill(row.documents.subspan(place, places), number);
    place += places;
    targets += places - masked;
    at = document.end;
  }
  // The padding is a document of its own.
  if (!row.documents.empty())
    std::ranges::fill(row.documents.subspan(place), number);
  return targets;
}

} // namespace ingot
