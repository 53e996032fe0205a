#include "training/data/packing.h"

#include "runtime/base/refuse.h"
#include "training/data/spool.h"

#include <algorithm>
#include <map>

namespace ingot {

namespace {

/// The part of a document that lies in one row.
struct Piece {
  int64_t begin;
  int64_t places;
  /// As in Document.
  int64_t targets;
  /// The document's first token if its start is cut, and else -1. The tokenizer's prefix is then
  /// written over the first places.
  int64_t cutFrom;
};

struct RowWriter {
  void startRow() {
    starts.append(written);
    ++rows;
  }
  void add(const Piece& piece) {
    pieces.append(piece);
    ++written;
  }

  Spool pieces{File::temporary()};
  Spool starts{File::temporary()};
  int64_t written = 0;
  int64_t rows = 0;
};

int64_t prefixOf(const Corpus& corpus, int64_t seq) { return std::min(corpus.prefix(), seq - 1); }

/// All of a document that gets places. More of a cut prompt than the prefix's length is kept.
Piece keptOf(const Document& document, int64_t seq, int64_t prefix) {
  const int64_t toFit = document.end - 1 - seq;
  const int64_t latest = document.targets - std::max(seq / 2, prefix + 1);
  const int64_t first = std::max(document.begin, std::min(toFit, latest));
  return {first, document.end - 1 - first, document.targets,
          first > document.begin ? document.begin : -1};
}

/// Takes at most `room` places off the start of `rest`.
Piece takeFrom(Piece& rest, int64_t room) {
  Piece piece = rest;
  piece.places = std::min(room, rest.places);
  rest = {rest.begin + piece.places, rest.places - piece.places, rest.targets, -1};
  return piece;
}

/// Fills rows with documents in their order.
class NextFit {
public:
  NextFit(RowWriter& writer, int64_t seq) : writer_(writer), seq_(seq) {}

  void add(Piece rest, bool staysWhole) {
    if (staysWhole && rest.places > room_)
      flush();
    while (rest.places > 0) {
      if (room_ == 0) {
        writer_.startRow();
        room_ = seq_;
      }
      const Piece piece = takeFrom(rest, room_);
      room_ -= piece.places;
      writer_.add(piece);
    }
  }
  /// What follows starts a new row.
  void flush() { room_ = 0; }

private:
  RowWriter& writer_;
  int64_t seq_;
  int64_t room_ = 0;
};

/// Best fit decreasing, on so many pieces at a time that the rows left part empty do not matter.
class BestFit {
public:
  BestFit(RowWriter& writer, int64_t seq) : writer_(writer), seq_(seq) {}

  void add(Piece rest) {
    constexpr size_t kMostPieces = 1 << 15;
    while (rest.places > 0) {
      pieces_.push_back(takeFrom(rest, seq_));
      if (pieces_.size() == kMostPieces)
        flush();
    }
  }

  void flush() {
    std::ranges::sort(pieces_, {},
                      [](const Piece& piece) { return std::pair(-piece.places, piece.begin); });
    std::vector<std::vector<Piece>> rows;
    std::multimap<int64_t, size_t> byRoom;
    for (const Piece& piece : pieces_) {
      auto best = byRoom.lower_bound(piece.places);
      if (best == byRoom.end()) {
        best = byRoom.emplace(seq_, rows.size());
        rows.emplace_back();
      }
      rows[best->second].push_back(piece);
      byRoom.emplace(best->first - piece.places, best->second);
      byRoom.erase(best);
    }
    pieces_.clear();
    // The order of the files is easier to follow.
    for (std::vector<Piece>& row : rows)
      std::ranges::sort(row, {}, &Piece::begin);
    std::ranges::sort(rows, {}, [](const auto& row) { return row.front().begin; });
    for (const std::vector<Piece>& row : rows) {
      writer_.startRow();
      for (const Piece& piece : row)
        writer_.add(piece);
    }
  }

private:
  RowWriter& writer_;
  int64_t seq_;
  std::vector<Piece> pieces_;
};

/// The places that a chat needs up to its last learnt token within the first `most`.
int64_t placesOfChat(const Corpus& corpus, const Document& chat, int64_t most) {
  std::vector<int32_t> labels(std::min(most, chat.end - 1 - chat.begin));
  corpus.readLabels(chat.begin + 1, labels);
  while (!labels.empty() && labels.back() == kPaddingLabel)
    labels.pop_back();
  return std::ssize(labels);
}

} // namespace

Packing::Packing(const Corpus& corpus, TokenShape shape, int64_t heldOutFrom, Overlong overlong) {
  RowWriter writer;
  NextFit inOrder(writer, shape.seq);
  BestFit bySize(writer, shape.seq);
  const auto flush = [&] {
    inOrder.flush();
    bySize.flush();
  };
  const bool hasChats = corpus.holdsChats();
  std::optional<int64_t> trainingRows;
  std::optional<int64_t> firstOverlong;
  int64_t longest = 0;

  corpus.forEachDocument([&](const Document& document, int64_t index) {
    if (!trainingRows && index > 0 && document.end > heldOutFrom) {
      flush();
      trainingRows = writer.rows;
    }
    Piece kept = keptOf(document, shape.seq, prefixOf(corpus, shape.seq));
    counts_.cutPrompts += kept.cutFrom >= 0 ? 1 : 0;
    if (document.isChat && kept.places > shape.seq)
      kept.places = placesOfChat(corpus, document, kept.places);
    if (document.isChat && kept.places > shape.seq) {
      firstOverlong = firstOverlong.value_or(counts_.chats);
      longest = std::max(longest, kept.places);
      kept.places = overlong == Overlong::truncate ? placesOfChat(corpus, document, shape.seq) : 0;
      ++(kept.places > 0 ? counts_.cutChats : counts_.skippedChats);
    }
    counts_.heldOutDocuments += trainingRows ? 1 : 0;
    counts_.chats += document.isChat ? 1 : 0;
    if (hasChats)
      bySize.add(kept);
    else
      inOrder.add(kept, kept.places <= shape.seq || document.targets > document.begin + 1);
    if (!shape.documents)
      flush();
  });
  if (firstOverlong && overlong == Overlong::refuse)
    refuse("{}: the chat is longer than a sequence of {} tokens, as {} of the {} chats are; give "
           "--seq {} for the longest, or --overlong skip or truncate",
           corpus.placeOfChat(*firstOverlong), shape.seq, counts_.skippedChats, counts_.chats,
           longest);
  flush();
  rows_ = writer.rows;
  trainingRows_ = trainingRows.value_or(rows_);
  writer.startRow();
  pieces_ = std::move(writer.pieces.flush());
  starts_ = std::move(writer.starts.flush());
}

int64_t Packing::read(const Corpus& corpus, int64_t index, const TokenArrays& row) const {
  std::array<int64_t, 2> range = {};
  starts_->read(index * sizeof(int64_t), std::as_writable_bytes(std::span(range)));
  std::vector<Piece> pieces(range[1] - range[0]);
  pieces_->read(range[0] * sizeof(Piece), std::as_writable_bytes(std::span(pieces)));
  int64_t place = 0;
  int32_t number = 0;
  for (const auto [begin, places, targets, cutFrom] : pieces) {
    const int64_t masked = std::clamp<int64_t>(targets - 1 - begin, 0, places);
    corpus.read(begin, row.ids.subspan(place, places));
    if (cutFrom >= 0)
      corpus.read(cutFrom, row.ids.subspan(place, prefixOf(corpus, std::ssize(row.ids))));
    corpus.readLabels(begin + 1 + masked, row.labels.subspan(place + masked, places - masked));
    if (!row.documents.empty())
      std::ranges::fill(row.documents.subspan(place, places), number++);
    place += places;
  }
  // The padding is a document of its own.
  if (!row.documents.empty())
    std::ranges::fill(row.documents.subspan(place), number);
  return place - std::ranges::count(row.labels.first(place), kPaddingLabel);
}

} // namespace ingot
