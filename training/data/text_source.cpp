#include "training/data/text_source.h"

#include "runtime/base/refuse.h"
#include "training/data/fingerprint.h"
#include "training/data/held_out.h"
#include "training/data/permutation.h"

namespace ingot {

TextSource::TextSource(const Files& files, TokenShape shape, const TextOptions& options)
    : corpus_(std::make_shared<const Corpus>(files, options)), shape_(shape) {
  if (corpus_->documents() > 0)
    splitDocuments(options);
  else
    splitText(options);
}

void TextSource::splitText(const TextOptions& options) {
  const int64_t total = corpus_->size();
  const int64_t seq = shape_.seq;
  const char* unit = corpus_->isText() ? "bytes" : "tokens";
  end_ = total - heldOutCount(total, options.heldOut, options.maxHeldOut);
  // A window takes one token more than it has inputs: its last label.
  if (total <= seq)
    refuse("{} is too short: it has {} {}, and a sequence of {} needs {}; give more text or a "
           "shorter sequence",
           corpus_->name(), total, unit, seq, seq + 1);
  if (options.heldOut > 0 && std::min(end_, total - end_) <= seq)
    refuse("{} is too short to split: {} {} would train and {} be held out, and a sequence of "
           "{} needs {} on each side; give more text, or hold out another share or none",
           corpus_->name(), end_, unit, total - end_, seq, seq + 1);
}

void TextSource::splitDocuments(const TextOptions& options) {
  const int64_t total = corpus_->size();
  const int64_t held = std::max<int64_t>(heldOutCount(total, options.heldOut, options.maxHeldOut),
                                         options.heldOut > 0 ? 1 : 0);
  if (held > 0 && corpus_->documents() < 2)
    refuse("{} is too short to split: it has one document; give more, or hold out none with "
           "--val-fraction 0",
           corpus_->name());
  packing_ = std::make_shared<const Packing>(*corpus_, shape_, total - held, options.overlong);
  end_ = packing_->trainingRows();
  if (end_ == 0 || (held > 0 && end_ == packing_->rows()))
    refuse("{} has no chat left to {} in a sequence of {} tokens; give a longer --seq",
           corpus_->name(), end_ == 0 ? "learn from" : "hold out", shape_.seq);
}

TextSource TextSource::heldOut() const {
  const int64_t total = packing_ ? packing_->rows() : corpus_->size();
  if (end_ == total)
    refuse("no part of {} is held out; set TextOptions::heldOut", corpus_->name());
  TextSource tail = *this;
  tail.begin_ = end_;
  tail.end_ = total;
  return tail;
}

TextCounts TextSource::counts() const {
  TextCounts counts = packing_ ? packing_->counts() : TextCounts();
  counts.tokens = corpus_->size();
  counts.documents = corpus_->documents();
  counts.cachedTokens = corpus_->cachedTokens();
  return counts;
}

int64_t TextSource::rows() const {
  return packing_ ? end_ - begin_ : (end_ - begin_ - 1) / shape_.seq;
}

uint64_t TextSource::fingerprint(bool isInOrder, uint64_t seed) const {
  // Chats that are cut may fill as many rows as the others do alone.
  return fingerprintOf(corpus_->checksum() + counts().cutChats,
                       {shape_.batch, shape_.seq, shape_.documents ? 1 : 0, begin_, end_,
                        isInOrder ? 1 : 0, static_cast<int64_t>(seed)});
}

int64_t TextSource::readRow(int64_t index, const TokenArrays& row) const {
  return packing_ ? packing_->read(*corpus_, begin_ + index, row)
                  : readWindow(index * shape_.seq, row);
}

int64_t TextSource::readShuffled(int64_t draw, const RandomStream& random,
                                 const TokenArrays& row) const {
  return readRow(permuted(draw % rows(), rows(), random.fork(draw / rows())), row);
}

int64_t TextSource::readRandom(int64_t draw, const RandomStream& random,
                               const TokenArrays& row) const {
  if (packing_)
    return readShuffled(draw, random, row);
  const int64_t offset =
      random.fork(draw / shape_.batch).below(end_ - begin_ - shape_.seq, draw % shape_.batch);
  return readWindow(offset, row);
}

int64_t TextSource::readWindow(int64_t offset, const TokenArrays& row) const {
  corpus_->read(begin_ + offset, row.ids);
  corpus_->read(begin_ + offset + 1, row.labels);
  return shape_.seq;
}

} // namespace ingot
