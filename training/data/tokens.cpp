// Data for language models: text and random tokens.

#include "runtime/base/random.h"
#include "runtime/base/refuse.h"
#include "runtime/program/feeds.h"
#include "training/data/fingerprint.h"
#include "training/data/held_out.h"
#include "training/data/mixture.h"
#include "training/data/text_source.h"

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
    : shape_(shape), seed_(options.seed), epochs_(options.epochs) {
  if (std::isnan(epochs_) || epochs_ < 0 || epochs_ > INT32_MAX)
    refuse("the number of epochs cannot be {}", epochs_);
  const std::vector<double>& weights = options.weights;
  if (!weights.empty() && weights.size() != files.paths.size())
    refuse(
        "--data-weights needs a number for each of the {} files and folders of --data, and has {}",
        files.paths.size(), weights.size());
  mixture_ = std::make_shared<const Mixture>(weights.empty() ? std::vector{1.0} : weights);
  std::vector<TextSource> sources;
  if (weights.empty())
    sources.emplace_back(files, shape, options);
  TextOptions own = options;
  if (options.maxHeldOut > 0 && weights.size() > 1)
    own.maxHeldOut = std::max(options.maxHeldOut / std::ssize(weights), shape.seq + 1);
  for (size_t i = 0; i < weights.size(); ++i) {
    sources.emplace_back(files.paths[i], shape, own);
    if (!options.tokenizer)
      sources.back().corpus().checkMadeLike(sources.front().corpus());
  }
  sources_ = std::make_shared<const std::vector<TextSource>>(std::move(sources));
}

TextData TextData::inOrder() const {
  TextData ordered = *this;
  ordered.inOrder_ = true;
  return ordered;
}

TextData TextData::heldOut() const {
  std::vector<TextSource> tails;
  for (const TextSource& source : *sources_)
    tails.push_back(source.heldOut());
  TextData tail = inOrder();
  tail.sources_ = std::make_shared<const std::vector<TextSource>>(std::move(tails));
  return tail;
}

TextCounts TextData::counts() const {
  TextCounts sum;
  for (const TextSource& source : *sources_) {
    const TextCounts own = source.counts();
    for (const auto count : {&TextCounts::tokens, &TextCounts::documents, &TextCounts::cutPrompts,
                             &TextCounts::chats, &TextCounts::cutChats, &TextCounts::skippedChats,
                             &TextCounts::heldOutDocuments, &TextCounts::cachedTokens})
      sum.*count += own.*count;
  }
  return sum;
}

std::optional<uint64_t> TextData::madeBy() const {
  std::optional<uint64_t> known;
  for (const TextSource& source : *sources_)
    known = std::max(known, source.corpus().madeBy());
  return known;
}

std::vector<int64_t> TextData::rowsBySource() const {
  std::vector<int64_t> rows(sources_->size());
  std::ranges::transform(*sources_, rows.begin(), &TextSource::rows);
  return rows;
}

int64_t TextData::rows() const {
  const std::vector<int64_t> each = rowsBySource();
  return std::reduce(each.begin(), each.end());
}

int64_t TextData::size() const { return (rows() + shape_.batch - 1) / shape_.batch; }

int64_t TextData::read(int64_t index, BatchBuffer& buffer) const {
  const int64_t first = (inOrder_ ? index % size() : index) * shape_.batch;
  if (inOrder_) {
    std::vector<int64_t> samples(std::min(shape_.batch, rows() - first));
    std::iota(samples.begin(), samples.end(), first);
    return readSamples(samples, buffer);
  }
  const TokenArrays arrays = addArrays(buffer, shape_);
  const int64_t left = epochs_ > 0 ? samplesInEpochs(epochs_, rows()) - first : shape_.batch;
  const auto readDraw = epochs_ > 0 ? &TextSource::readShuffled : &TextSource::readRandom;
  int64_t targets = 0;
  for (int64_t row = 0; row < std::min(shape_.batch, left); ++row) {
    const auto [source, draw] = mixture_->at(first + row);
    // An odd factor keeps the sources' seeds apart from those of other runs.
    const RandomStream random(seed_ + (source * 0x9e3779b97f4a7c15));
    targets += ((*sources_)[source].*readDraw)(draw, random, rowOf(arrays, row, shape_.seq));
  }
  return targets;
}

std::optional<Data::UnevenPass> TextData::unevenPass() const {
  if (!inOrder_ || rows() % shape_.batch == 0)
    return std::nullopt;
  return UnevenPass{.samples = rows(), .batch = shape_.batch, .isPadded = true};
}

int64_t TextData::readSamples(std::span<const int64_t> samples, BatchBuffer& buffer) const {
  const TokenArrays arrays = addArrays(buffer, shape_);
  int64_t targets = 0;
  for (int64_t row = 0; int64_t sample : samples) {
    auto source = sources_->begin();
    for (; sample >= source->rows() && source + 1 != sources_->end(); ++source)
      sample -= source->rows();
    targets += source->readRow(sample, rowOf(arrays, row++, shape_.seq));
  }
  return targets;
}

uint64_t TextData::fingerprint() const {
  const auto of = [&](size_t source) {
    return (*sources_)[source].fingerprint(inOrder_, inOrder_ ? 0 : seed_);
  };
  const std::vector<int64_t>& shares = mixture_->counts();
  uint64_t all = of(0);
  for (size_t source = 1; source < sources_->size(); ++source)
    all = fingerprintOf(all, {static_cast<int64_t>(of(source)), shares[0], shares[source]});
  return all;
}

bool TextData::matches(uint64_t stored) const {
  return stored == fingerprint() ||
         stored == sources_->front().corpus().sampledFingerprint(Data::fingerprint());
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
