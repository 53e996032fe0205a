// Data for language models: text and random tokens.

#include "runtime/base/random.h"
#include "runtime/base/refuse.h"
#include "runtime/program/feeds.h"
#include "training/data/corpus.h"
#include "training/data/fingerprint.h"
#include "training/data/held_out.h"
#include "training/data/packing.h"
#include "training/data/permutation.h"

#include <ingot/data.h>

#include <algorithm>
#include <limits>
#include <numeric>

namespace ingot {

namespace {

/// Starts a batch that is all padding.
TokenArrays addArrays(BatchBuffer& buffer, TokenShape shape) {
  const auto add = [&](const char* name, int32_t padding) {
    const std::span<int32_t> values = buffer.add<int32_t>(name, shape.batch * shape.seq);
    std::ranges::fill(values, padding);
    return values;
  };
  buffer.clear();
  return {add("ids", 0), add("labels", kPaddingLabel),
          shape.documents ? add("documents", 0) : std::span<int32_t>()};
}

TokenArrays rowOf(const TokenArrays& arrays, int64_t row, int64_t seq) {
  return {arrays.ids.subspan(row * seq, seq), arrays.labels.subspan(row * seq, seq),
          arrays.documents.empty() ? arrays.documents : arrays.documents.subspan(row * seq, seq)};
}

TokenShape shapeOfIds(const Program& program) {
  const std::vector<TensorInfo> inputs = program.inputs();
  const TensorInfo& ids = findInput(inputs, "ids");
  if (ids.dtype != i32 || ids.shape.size() != 2)
    refuse("token data needs the input 'ids' to be i32 [batch,seq], not {} {}", toString(ids.dtype),
           toString(ids.shape));
  return {ids.shape[0], ids.shape[1],
          std::ranges::find(inputs, "documents", &TensorInfo::name) != inputs.end()};
}

} // namespace

TokenShape::TokenShape(int64_t batch, int64_t seq, bool documents)
    : batch(batch), seq(seq), documents(documents) {
  if (batch < 1 || seq < 1)
    refuse("token data needs a positive batch size and sequence length, not [{},{}]", batch, seq);
}

TokenShape::TokenShape(const Program& program) : TokenShape(shapeOfIds(program)) {}

TextData::TextData(const Files& files, TokenShape shape, const TextOptions& options)
    : corpus_(std::make_shared<const Corpus>(files, options)), shape_(shape), seed_(options.seed) {
  if (corpus_->documents() > 0)
    splitDocuments(options);
  else
    splitText(options);
}

void TextData::splitText(const TextOptions& options) {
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

void TextData::splitDocuments(const TextOptions& options) {
  const int64_t total = corpus_->size();
  const int64_t held = std::max<int64_t>(heldOutCount(total, options.heldOut, options.maxHeldOut),
                                         options.heldOut > 0 ? 1 : 0);
  if (held > 0 && corpus_->documents() < 2)
    refuse("{} is too short to split: it has one document; give more, or hold out none",
           corpus_->name());
  packing_ = std::make_shared<const Packing>(*corpus_, shape_, total - held);
  end_ = packing_->trainingRows();
}

TextData TextData::inOrder() const {
  TextData ordered = *this;
  ordered.inOrder_ = true;
  return ordered;
}

TextData TextData::heldOut() const {
  const int64_t total = packing_ ? packing_->rows() : corpus_->size();
  if (end_ == total)
    refuse("no part of {} is held out; set TextOptions::heldOut", corpus_->name());
  TextData tail = inOrder();
  tail.begin_ = end_;
  tail.end_ = total;
  return tail;
}

TextCounts TextData::counts() const {
  return {corpus_->size(), corpus_->documents(), packing_ ? packing_->cutPrompts() : 0};
}

std::optional<uint64_t> TextData::madeBy() const { return corpus_->madeBy(); }

int64_t TextData::rows() const {
  return packing_ ? end_ - begin_ : (end_ - begin_ - 1) / shape_.seq;
}

int64_t TextData::size() const { return (rows() + shape_.batch - 1) / shape_.batch; }

int64_t TextData::read(int64_t index, BatchBuffer& buffer) const {
  const int64_t first = (inOrder_ ? index % size() : index) * shape_.batch;
  std::vector<int64_t> places(inOrder_ ? std::min(shape_.batch, rows() - first) : shape_.batch);
  std::iota(places.begin(), places.end(), first);
  if (inOrder_)
    return readSamples(places, buffer);
  const RandomStream random(seed_);
  for (int64_t& place : places)
    place = packing_ ? permuted(place % rows(), rows(), random.fork(place / rows()))
                     : random.fork(index).below(end_ - begin_ - shape_.seq, place - first);
  return readAt(places, buffer);
}

std::optional<Data::UnevenPass> TextData::unevenPass() const {
  if (!inOrder_ || rows() % shape_.batch == 0)
    return std::nullopt;
  return UnevenPass{.samples = rows(), .batch = shape_.batch, .isPadded = true};
}

int64_t TextData::readSamples(std::span<const int64_t> samples, BatchBuffer& buffer) const {
  std::vector<int64_t> places(samples.begin(), samples.end());
  for (int64_t& place : places)
    place *= packing_ ? 1 : shape_.seq;
  return readAt(places, buffer);
}

int64_t TextData::readAt(std::span<const int64_t> places, BatchBuffer& buffer) const {
  const TokenArrays arrays = addArrays(buffer, shape_);
  int64_t targets = 0;
  for (int64_t row = 0; row < std::ssize(places); ++row) {
    const TokenArrays own = rowOf(arrays, row, shape_.seq);
    const int64_t place = begin_ + places[row];
    if (packing_) {
      targets += packing_->read(*corpus_, place, own);
    } else {
      corpus_->read(place, own.ids);
      corpus_->read(place + 1, own.labels);
      targets += shape_.seq;
    }
  }
  return targets;
}

uint64_t TextData::fingerprint() const {
  return fingerprintOf(corpus_->checksum(),
                       {shape_.batch, shape_.seq, shape_.documents ? 1 : 0, begin_, end_,
                        inOrder_ ? 1 : 0, inOrder_ ? 0 : static_cast<int64_t>(seed_)});
}

bool TextData::matches(uint64_t stored) const {
  return stored == fingerprint() || stored == corpus_->sampledFingerprint(Data::fingerprint());
}

RandomTokens::RandomTokens(TokenShape shape, int64_t vocabulary, uint64_t seed)
    : shape_(shape), vocabulary_(vocabulary), seed_(seed) {
  if (vocabulary < 1 || vocabulary > std::numeric_limits<int32_t>::max())
    refuse("cannot draw i32 tokens from a vocabulary of {}", vocabulary);
}

int64_t RandomTokens::size() const { return std::numeric_limits<int64_t>::max(); }

int64_t RandomTokens::read(int64_t index, BatchBuffer& buffer) const {
  const TokenArrays arrays = addArrays(buffer, shape_);
  const RandomStream random = RandomStream(seed_).fork(index);
  for (int64_t i = 0; i < std::ssize(arrays.ids); ++i) {
    // Each row draws one token more than it has inputs.
    const int64_t draw = i + (i / shape_.seq);
    arrays.ids[i] = static_cast<int32_t>(random.below(vocabulary_, draw));
    arrays.labels[i] = static_cast<int32_t>(random.below(vocabulary_, draw + 1));
  }
  return std::ssize(arrays.ids);
}

} // namespace ingot
