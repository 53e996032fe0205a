// Data for language models: text and random tokens.

#include "runtime/data/corpus.h"
#include "runtime/feeds.h"
#include "runtime/random.h"
#include "runtime/refuse.h"

#include <ingot/data.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot {

namespace {

/// What cross-entropy ignores by default.
constexpr int32_t kPaddingLabel = -100;

struct TokenArrays {
  TokenArrays(BatchBuffer& buffer, TokenShape shape) {
    buffer.clear();
    ids = buffer.add<int32_t>("ids", shape.batch * shape.seq);
    labels = buffer.add<int32_t>("labels", shape.batch * shape.seq);
  }

  std::span<int32_t> ids;
  std::span<int32_t> labels;
};

TokenShape shapeOfIds(const Program& program) {
  const std::vector<TensorInfo> inputs = program.inputs();
  const TensorInfo& ids = findInput(inputs, "ids");
  if (ids.dtype != i32 || ids.shape.size() != 2)
    refuse("token data needs the input 'ids' to be i32 [batch,seq], not {} {}", toString(ids.dtype),
           toString(ids.shape));
  return {ids.shape[0], ids.shape[1]};
}

int64_t heldOutTokens(int64_t total, const TextOptions& options) {
  if (std::isnan(options.heldOut) || options.heldOut < 0 || options.heldOut >= 1)
    refuse("the share of the text to hold out must be in [0, 1), not {}", options.heldOut);
  const int64_t tokens = std::llround(options.heldOut * static_cast<double>(total));
  return options.maxHeldOut > 0 ? std::min(tokens, options.maxHeldOut) : tokens;
}

} // namespace

TokenShape::TokenShape(int64_t batch, int64_t seq) : batch(batch), seq(seq) {
  if (batch < 1 || seq < 1)
    refuse("token data needs a positive batch size and sequence length, not [{},{}]", batch, seq);
}

TokenShape::TokenShape(const Program& program) : TokenShape(shapeOfIds(program)) {}

TextData::TextData(const Files& files, TokenShape shape, const TextOptions& options)
    : corpus_(std::make_shared<const Corpus>(files.paths, options.vocabulary)), shape_(shape),
      seed_(options.seed), end_(corpus_->size() - heldOutTokens(corpus_->size(), options)) {
  const int64_t total = corpus_->size();
  // A window takes one token more than it has inputs: its last label.
  if (total <= shape.seq)
    refuse("{} is too short: it has {} bytes, and a sequence of {} needs {}; give more text or a "
           "shorter sequence",
           corpus_->name(), total, shape.seq, shape.seq + 1);
  if (options.heldOut > 0 && std::min(end_, total - end_) <= shape.seq)
    refuse("{} is too short to split: {} bytes would train and {} be held out, and a sequence of "
           "{} needs {} on each side; give more text, or hold out another share or none",
           corpus_->name(), end_, total - end_, shape.seq, shape.seq + 1);
}

TextData TextData::inOrder() const {
  TextData ordered = *this;
  ordered.inOrder_ = true;
  return ordered;
}

TextData TextData::heldOut() const {
  if (end_ == corpus_->size())
    refuse("no part of {} is held out; set TextOptions::heldOut", corpus_->name());
  TextData tail = inOrder();
  tail.begin_ = end_;
  tail.end_ = corpus_->size();
  return tail;
}

int64_t TextData::windows() const { return (end_ - begin_ - 1) / shape_.seq; }

int64_t TextData::size() const { return (windows() + shape_.batch - 1) / shape_.batch; }

int64_t TextData::read(int64_t index, BatchBuffer& buffer) const {
  const auto [batch, seq] = shape_;
  const TokenArrays arrays(buffer, shape_);
  const RandomStream random = RandomStream(seed_).fork(index);
  const int64_t firstWindow = index % size() * batch;
  const int64_t rows = inOrder_ ? std::min(batch, windows() - firstWindow) : batch;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t offset =
        begin_ + (inOrder_ ? (firstWindow + row) * seq : random.below(end_ - begin_ - seq, row));
    corpus_->read(offset, arrays.ids.subspan(row * seq, seq));
    corpus_->read(offset + 1, arrays.labels.subspan(row * seq, seq));
  }
  std::ranges::fill(arrays.ids.subspan(rows * seq), 0);
  std::ranges::fill(arrays.labels.subspan(rows * seq), kPaddingLabel);
  return rows * seq;
}

uint64_t TextData::fingerprint() const { return corpus_->fingerprint(Data::fingerprint()); }

RandomTokens::RandomTokens(TokenShape shape, int64_t vocabulary, uint64_t seed)
    : shape_(shape), vocabulary_(vocabulary), seed_(seed) {
  if (vocabulary < 1 || vocabulary > std::numeric_limits<int32_t>::max())
    refuse("cannot draw i32 tokens from a vocabulary of {}", vocabulary);
}

int64_t RandomTokens::size() const { return std::numeric_limits<int64_t>::max(); }

int64_t RandomTokens::read(int64_t index, BatchBuffer& buffer) const {
  const TokenArrays arrays(buffer, shape_);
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
