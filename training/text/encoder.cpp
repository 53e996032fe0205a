#include "training/text/encoder.h"

#include "runtime/base/refuse.h"

#include <algorithm>
#include <utility>

namespace ingot {

namespace {

std::string replaced(std::string_view text, std::string_view pattern, std::string_view content) {
  std::string result;
  result.reserve(text.size() + (text.size() / 2));
  for (size_t at = 0; (at = text.find(pattern)) < text.size();
       text.remove_prefix(at + pattern.size()))
    result.append(text.substr(0, at)).append(content);
  return result += text;
}

std::string normalizeBy(const std::vector<Normalizer>& normalizers, std::string_view text,
                        bool prepends) {
  std::string result(text);
  for (const Normalizer& normalizer : normalizers) {
    if (normalizer.form)
      result = normalize(result, *normalizer.form);
    else if (!normalizer.prepends())
      result = replaced(result, normalizer.pattern, normalizer.content);
    else if (prepends && !result.empty())
      result.insert(0, normalizer.content);
  }
  return result;
}

AddedTokens addedTokensOf(const TokenizerSpec& spec, bool normalized) {
  std::vector<AddedToken> tokens;
  for (const auto* list : {&spec.added, &spec.configured})
    std::ranges::copy_if(*list, std::back_inserter(tokens),
                         [&](const AddedToken& token) { return token.normalized == normalized; });
  if (normalized) {
    for (AddedToken& token : tokens)
      token.content = normalizeBy(spec.normalizers, token.content, /*prepends=*/true);
  }
  return AddedTokens(std::move(tokens));
}

/// Refuses the character of `word` that has the byte at `offset`, for which there is no token.
[[noreturn]] void refuseLoss(std::string_view word, size_t offset) {
  const Character lost = firstCharacter(word.substr(validLength(word.substr(0, offset))));
  refuse("the tokenizer has no token for the character U+{:04X}, and would leave it out; remove or "
         "replace it",
         lost.code);
}

size_t offsetIn(std::string_view whole, std::string_view part) {
  return part.data() - whole.data();
}

bool overlapsAny(std::span<const Extent> extents, size_t begin, size_t end) {
  const auto first = std::ranges::upper_bound(extents, begin, {}, &Extent::end);
  return first != extents.end() && first->begin < end;
}

/// Extents of a text, which move to their places in the normalised text as a pass reaches them.
struct MovingExtents {
  /// The next bound that has not moved, or null.
  size_t* next() {
    if (moved == 2 * extents.size())
      return nullptr;
    return moved % 2 == 0 ? &extents[moved / 2].begin : &extents[moved / 2].end;
  }
  /// Those that have begun to move. The last may end in its old place, so that counts as open.
  bool overlaps(size_t begin, size_t end) const {
    return overlapsAny(std::span(extents).first(moved / 2), begin, end) ||
           (moved % 2 == 1 && extents[moved / 2].begin < end);
  }

  std::vector<Extent> extents;
  /// Counts bounds.
  size_t moved = 0;
};

/// What `encodeGuarded` keeps track of.
struct Guard {
  const std::vector<Extent>& untrusted;
  std::span<const int32_t> guarded;
  MovingExtents normalizedUntrusted;
  MovingExtents sought;
  /// Where each token ends in the normalised text.
  std::vector<size_t> ends = {};
};

} // namespace

/// The encoding of one text.
class Encoder::Pass {
public:
  Pass(const Encoder& encoder, Options options, std::vector<int32_t>& ids,
       std::function<void()> drain, Guard* guard)
      : encoder_(encoder), spec_(encoder.spec_), options_(options), ids_(ids),
        drain_(std::move(drain)), guard_(guard) {}

  void run(std::string_view text) {
    if (const size_t valid = validLength(text); valid < text.size())
      refuse("cannot tokenize text that is not UTF-8: it has the byte {:#04x} at offset {}",
             static_cast<uint8_t>(text[valid]), valid);
    const auto hides = [&](std::string_view spelling, const AddedToken& token) {
      const size_t at = offsetIn(text, spelling);
      return isGuarded(token.id) && overlapsAny(guard_->untrusted, at, at + spelling.size());
    };
    encoder_.rawTokens_.forEachPart(
        text, hides, [&](std::string_view part, const AddedToken* token) {
          const size_t at = offsetIn(text, part);
          const bool prepends = at > 0 || !options_.continues;
          const bool changes = !token && !spec_.normalizers.empty();
          const std::string changed = changes ? normalizeBy(spec_.normalizers, part, prepends) : "";
          const std::string_view normalized = changes ? changed : part;
          if (guard_) {
            move(guard_->normalizedUntrusted, part, at, normalized, prepends);
            move(guard_->sought, part, at, normalized, prepends);
          }
          const size_t base = at + growth_;
          token ? add(token->id, base + part.size()) : encodeNormalized(normalized, base);
          growth_ += std::ssize(normalized) - std::ssize(part);
        });
  }

private:
  bool isGuarded(int32_t id) const {
    return guard_ && encoder_.isAdded_[id] &&
           (encoder_.isSpecial_[id] || std::ranges::count(guard_->guarded, id) > 0);
  }

  /// Moves the bounds up to the end of `part`, which starts at the byte `at` of the text.
  void move(MovingExtents& extents, std::string_view part, size_t at, std::string_view normalized,
            bool prepends) const {
    const bool isSame = normalized == part;
    size_t from = 0;
    size_t length = 0;
    for (size_t* bound = nullptr; (bound = extents.next()) && *bound <= at + part.size();
         ++extents.moved) {
      const size_t offset = *bound - std::min(at, *bound);
      if (isSame) {
        length = offset;
      } else if (offset == part.size()) {
        length = normalized.size();
      } else {
        const std::string piece =
            normalizeBy(spec_.normalizers, part.substr(from, offset - from), prepends && from == 0);
        // Pieces normalise as the whole does, unless a bound parts characters that join.
        length = normalized.substr(std::min(length, normalized.size())).starts_with(piece)
                     ? length + piece.size()
                     : normalizeBy(spec_.normalizers, part.substr(0, offset), prepends).size();
      }
      from = offset;
      *bound = at + growth_ + std::min(length, normalized.size());
    }
  }

  void add(int32_t id, size_t end) {
    ids_.push_back(id);
    if (guard_)
      guard_->ends.push_back(end);
  }

  /// `base` is the offset of `text` in the whole normalised text.
  void encodeNormalized(std::string_view text, size_t base) {
    const auto hides = [&](std::string_view spelling, const AddedToken& token) {
      const size_t at = base + offsetIn(text, spelling);
      return isGuarded(token.id) && guard_->normalizedUntrusted.overlaps(at, at + spelling.size());
    };
    encoder_.normalizedTokens_.forEachPart(
        text, hides, [&](std::string_view part, const AddedToken* token) {
          if (token)
            return add(token->id, base + offsetIn(text, part) + part.size());
          forEachPiece(encoder_.splitters_, part, [&](std::string_view piece) {
            encodePiece(piece, base + offsetIn(text, piece));
          });
        });
  }

  /// Each of the `splitters` cuts the pieces of the one before.
  template <class Visitor>
  static void forEachPiece(std::span<const Splitter> splitters, std::string_view text,
                           const Visitor& visit) {
    if (splitters.empty()) {
      visit(text);
      return;
    }
    const Splitter& splitter = splitters.front();
    for (size_t done = 0; done < text.size();) {
      const std::string_view match = splitter.pattern.find(text, done);
      const size_t start = offsetIn(text, match);
      if (splitter.keepsGaps && start > done)
        forEachPiece(splitters.subspan(1), text.substr(done, start - done), visit);
      if (splitter.keepsMatches && !match.empty())
        forEachPiece(splitters.subspan(1), match, visit);
      done = start + match.size();
    }
  }

  void encodePiece(std::string_view piece, size_t base) {
    const std::string& space = spec_.bpe.space;
    const bool mayGetSpace = base == 0
                                 ? spec_.addsSpace != SpacePrefix::never && !options_.continues
                                 : spec_.addsSpace == SpacePrefix::always;
    const bool getsSpace = mayGetSpace && !piece.starts_with(' ') && !piece.starts_with(space);
    const bool touchesUntrusted =
        guard_ && guard_->normalizedUntrusted.overlaps(base, base + piece.size());
    if (!getsSpace && !spec_.marksSpaces)
      return encodeWords(piece, base, touchesUntrusted);
    const size_t first = ids_.size();
    encodeWords(replaced(piece, " ", space).insert(0, getsSpace ? space : ""), 0, touchesUntrusted);
    if (!guard_)
      return;
    // The added space counts as a part of the first byte.
    size_t at = 0;
    size_t marked = getsSpace ? space.size() : 0;
    for (size_t& end : std::span(guard_->ends).subspan(first)) {
      while (marked < end)
        marked += piece[at++] == ' ' ? space.size() : 1;
      end = base + std::max<size_t>(at, 1);
    }
  }

  void encodeWords(std::string_view text, size_t base, bool touchesUntrusted) {
    const Bpe& bpe = encoder_.bpe_;
    forEachPiece(encoder_.lastSplitters_, text, [&](std::string_view rest) {
      for (std::string_view word; !rest.empty(); rest.remove_prefix(word.size())) {
        word = rest.substr(0, bpe.firstPart(rest));
        if (const size_t lost = options_.isLossless ? bpe.firstLost(word) : word.size();
            lost < word.size())
          refuseLoss(word, lost);
        if (guard_) {
          const size_t first = ids_.size();
          locate(word, touchesUntrusted);
          for (size_t& end : std::span(guard_->ends).subspan(first))
            end += base + offsetIn(text, word);
          continue;
        }
        bpe.encode(word, ids_, drain_);
        if (drain_)
          drain_();
      }
    });
  }

  /// A guarded token that is in the model's vocabulary can also come of merges. Then the word is
  /// left unmerged.
  void locate(std::string_view word, bool touchesUntrusted) {
    const size_t first = ids_.size();
    encoder_.bpe_.locate(word, ids_, guard_->ends);
    const auto isForged = [&](int32_t id) { return isGuarded(id) && id != spec_.bpe.unknown; };
    if (!touchesUntrusted || std::none_of(ids_.begin() + first, ids_.end(), isForged))
      return;
    ids_.resize(first);
    guard_->ends.resize(first);
    encoder_.bpe_.spell(word, ids_, guard_->ends);
  }

  const Encoder& encoder_;
  const TokenizerSpec& spec_;
  Options options_;
  std::vector<int32_t>& ids_;
  std::function<void()> drain_;
  Guard* guard_;
  /// How much longer normalising has made the parts so far.
  ptrdiff_t growth_ = 0;
};

std::vector<Encoder::Splitter> Encoder::compile(const std::vector<Split>& splits) {
  std::vector<Splitter> splitters;
  splitters.reserve(splits.size());
  for (const Split& split : splits)
    splitters.push_back({Pattern(split.pattern), split.keepsMatches, split.keepsGaps});
  return splitters;
}

Encoder::Encoder(TokenizerSpec spec)
    : spec_(std::move(spec)), rawTokens_(addedTokensOf(spec_, false)),
      normalizedTokens_(addedTokensOf(spec_, true)), bytes_(spec_.bpe.tokens) {
  for (const auto* list : {&spec_.added, &spec_.configured}) {
    for (const AddedToken& token : *list) {
      bytes_.resize(std::max<size_t>(bytes_.size(), token.id + 1));
      isAdded_.resize(bytes_.size());
      bytes_[token.id] = token.content;
      isAdded_[token.id] = true;
    }
  }
  isAdded_.resize(bytes_.size());
  isSpecial_.resize(bytes_.size());
  for (const int32_t id : spec_.special)
    isSpecial_[id] = true;
  for (size_t id = 0; spec_.bpe.byCharacters && id < bytes_.size(); ++id) {
    if (!isSpecial_[id])
      bytes_[id] = replaced(bytes_[id], spec_.bpe.space, " ");
  }
  for (size_t byte = 0; byte < spec_.bpe.fallback.size(); ++byte) {
    if (const int32_t id = spec_.bpe.fallback[byte]; id >= 0)
      bytes_[id] = std::string(1, static_cast<char>(byte));
  }
}

void Encoder::encode(std::string_view text, Options options, std::vector<int32_t>& ids,
                     const std::function<void()>& drain) const {
  Pass(*this, options, ids, drain, nullptr).run(text);
}

std::vector<int32_t> Encoder::encodeGuarded(std::string_view text,
                                            const std::vector<Extent>& untrusted,
                                            std::span<const int32_t> guarded,
                                            std::vector<Extent>& sought) const {
  Guard guard = {untrusted, guarded, {untrusted}, {std::move(sought)}};
  std::vector<int32_t> ids;
  Pass(*this, {.isLossless = true}, ids, {}, &guard).run(text);

  const std::vector<size_t>& ends = guard.ends;
  sought = std::move(guard.sought.extents);
  for (auto& [begin, end] : sought) {
    const size_t whole = std::ranges::upper_bound(ends, end) - ends.begin();
    begin = std::ranges::upper_bound(ends, begin) - ends.begin();
    end = std::min(whole + (whole == 0 || ends[whole - 1] < end ? 1 : 0), ends.size());
  }
  return ids;
}

} // namespace ingot
