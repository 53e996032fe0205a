// Sources of micro-batches. Each micro-batch is a pure function of a seed and its number, so a
// run can resume anywhere, and ranks can share the work, with no state to save or exchange.
#pragma once

#include <ingot/batch.h>
#include <ingot/program.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace ingot {

/// A batch together with the memory that it points into, which the next read uses again.
class BatchBuffer {
public:
  /// Memory for inputs, by their names.
  using Places = std::map<std::string, std::span<std::byte>, std::less<>>;

  BatchBuffer() = default;
  BatchBuffer(BatchBuffer&&) = default;
  BatchBuffer& operator=(BatchBuffer&&) = default;

  const Batch& batch() const { return batch_; }
  /// Starts a new batch.
  void clear() { batch_.clear(); }
  /// Adds an input of `count` floats, int32_t or uint8_t, and returns them to be filled.
  template <class Element> std::span<Element> add(std::string name, size_t count) {
    const std::span values(reinterpret_cast<Element*>(reserve(name, count * sizeof(Element))),
                           count);
    batch_.emplace_back(std::move(name), std::span<const Element>(values));
    return values;
  }
  /// From now on an input that has the size of its place is put there.
  void borrow(Places places) { places_ = std::move(places); }

private:
  std::byte* reserve(const std::string& name, size_t bytes);

  Batch batch_;
  std::vector<std::vector<std::byte>> arrays_;
  Places places_;
};

/// Numbered micro-batches. Derive from it to give `train` data of your own. A range-for makes one
/// epoch, a pass over all of it.
class Data {
public:
  class Iterator;

  virtual ~Data() = default;

  /// The micro-batches in one epoch.
  virtual int64_t size() const = 0;
  /// Puts micro-batch `index` into `buffer`, and returns how many tokens or samples it holds,
  /// without padding. Indices from `size()` on belong to later epochs.
  virtual int64_t read(int64_t index, BatchBuffer& buffer) const = 0;
  /// Tells this data from other data when a run resumes. By default it is a hash of the size and
  /// of a few micro-batches, the first and the last among them.
  virtual uint64_t fingerprint() const;
  /// Whether a checkpoint that holds this fingerprint was saved with this data. Ingot's own data
  /// also knows the fingerprints of release 0.1, which cover a sample of the contents.
  virtual bool matches(uint64_t stored) const { return stored == fingerprint(); }

  struct UnevenPass {
    int64_t samples;
    /// The rows of a micro-batch.
    int64_t batch;
    /// The last micro-batch is filled with masked rows, which serves a loss that counts its
    /// targets.
    bool isPadded = false;
  };
  /// Present if an epoch leaves samples out, repeats some or is padded, since they fill no whole
  /// number of micro-batches. `validate` then makes its own batches with `readSamples` where it
  /// must, and counts all samples alike.
  virtual std::optional<UnevenPass> unevenPass() const { return std::nullopt; }
  /// As `read`, for a micro-batch of the samples with these numbers.
  virtual int64_t readSamples(std::span<const int64_t> samples, BatchBuffer& buffer) const;

  Iterator begin() const;
  std::default_sentinel_t end() const { return {}; }
};

class Data::Iterator {
public:
  explicit Iterator(const Data& data) : data_(&data) {}

  /// The batch lasts until the next one is read.
  const Batch& operator*() {
    data_->read(index_, buffer_);
    return buffer_.batch();
  }
  Iterator& operator++() {
    ++index_;
    return *this;
  }
  bool operator==(std::default_sentinel_t) const { return index_ >= data_->size(); }

private:
  const Data* data_;
  int64_t index_ = 0;
  BatchBuffer buffer_;
};

inline Data::Iterator Data::begin() const { return Iterator(*this); }

/// The size of a language model's i32 inputs "ids" and "labels": [batch, seq].
struct TokenShape {
  TokenShape(int64_t batch, int64_t seq, bool documents = false);
  /// The shape of the program's "ids".
  TokenShape(const Program& program);

  int64_t batch;
  int64_t seq;
  /// The model also has the input "documents", which numbers the documents that share a row.
  bool documents;
};

/// One file, or several that are read as if joined end to end. A folder stands for its data files.
struct Files {
  Files(const char* path) : paths{path} {}
  Files(const std::string& path) : paths{path} {}
  Files(const std::filesystem::path& path) : paths{path} {}
  Files(std::initializer_list<std::filesystem::path> paths) : paths(paths) {}
  Files(std::vector<std::filesystem::path> paths) : paths(std::move(paths)) {}

  std::vector<std::filesystem::path> paths;
};

class Tokenizer;

/// For a record's keys, such as "text" or "messages", the columns that hold them.
using Columns = std::map<std::string, std::string>;

struct TokenizeOptions {
  Columns columns = {};
  /// 0: one for each core. They change no token.
  int threads = 0;
};

/// What becomes of a chat that is longer than a row: the data is refused, the chat is left out, or
/// the chat loses its end.
enum class Overlong : uint8_t { refuse, skip, truncate };

struct TextOptions {
  uint64_t seed = 0;
  /// The share of the text, from its end, that is kept out of training for `TextData::heldOut`.
  double heldOut = 0;
  /// The most tokens that are held out; 0: no limit.
  int64_t maxHeldOut = 0;
  /// Data with an id of this value or above is refused.
  int64_t vocabulary = INT32_MAX;
  /// Without one, each byte of a text is a token. Only the constructor uses it.
  const Tokenizer* tokenizer = nullptr;
  /// The bytes of an id in a .bin file that has no header: 1, 2, 4 or 8. By default they are 2, and
  /// a file that looks otherwise is refused.
  int idBytes = 0;
  TokenizeOptions tokenizing = {};
  Overlong overlong = Overlong::refuse;
  /// A mixture: a weight for each of the paths, which gets that share of the rows in training.
  std::vector<double> weights = {};
  /// Above 0, training reads so many passes over the rows, and then only padding. Running text is
  /// then cut into windows, which each epoch visits once.
  double epochs = 0;
};

struct TextCounts {
  int64_t tokens = 0;
  /// 0 for running text.
  int64_t documents = 0;
  /// Documents too long for a row, which lose the start of their prompt.
  int64_t cutPrompts = 0;
  /// The documents that are chats, and those of them that are too long for a row.
  int64_t chats = 0;
  int64_t cutChats = 0;
  int64_t skippedChats = 0;
  int64_t heldOutDocuments = 0;
  /// The tokens that were found in the cache.
  int64_t cachedTokens = 0;
};

class Mixture;
class TextSource;

/// Text, JSON, Parquet or token files for a language model. Token files and plain UTF-8 are read
/// where they lie, and `read` throws an Error once one has changed. All else goes through a
/// temporary file.
///
/// For running text, "ids" are windows at random offsets, and "labels" the same windows one token
/// on. Documents are packed into rows, which each epoch visits once in an order of its own. Their
/// prompts, what no assistant says in a chat, and padding have the ignored label, -100, and `read`
/// counts only the other tokens.
class TextData : public Data {
public:
  TextData(const Files& files, TokenShape shape, const TextOptions& options = {});

  /// The same text for evaluation: one epoch holds every consecutive whole window, or every row,
  /// once, whatever the batch size. Rows that fill up the last batch have the ignored label.
  TextData inOrder() const;
  /// The held-out tail, in order.
  TextData heldOut() const;
  /// The counts of all the files, the held-out tail included.
  TextCounts counts() const;
  /// `fingerprint(0)` of the tokenizer that made the ids, or 0 if no file says. Nothing for bytes.
  std::optional<uint64_t> madeBy() const;
  /// The windows or rows of an epoch: all, and those of each source of a mixture.
  int64_t rows() const;
  std::vector<int64_t> rowsBySource() const;

  int64_t size() const override;
  int64_t read(int64_t index, BatchBuffer& buffer) const override;
  /// Covers all the text, as it was when it was opened.
  uint64_t fingerprint() const override;
  bool matches(uint64_t stored) const override;
  std::optional<UnevenPass> unevenPass() const override;
  /// The samples are the windows or rows of `inOrder`.
  int64_t readSamples(std::span<const int64_t> samples, BatchBuffer& buffer) const override;

private:
  std::shared_ptr<const std::vector<TextSource>> sources_;
  std::shared_ptr<const Mixture> mixture_;
  TokenShape shape_;
  uint64_t seed_;
  double epochs_;
  bool inOrder_ = false;
};

/// Uniformly random "ids" in [0, vocabulary) and their "labels", for measuring speed. An epoch
/// never ends.
class RandomTokens : public Data {
public:
  RandomTokens(TokenShape shape, int64_t vocabulary, uint64_t seed = 0);

  int64_t size() const override;
  int64_t read(int64_t index, BatchBuffer& buffer) const override;

private:
  TokenShape shape_;
  int64_t vocabulary_;
  uint64_t seed_;
};

struct MemoryOptions {
  uint64_t seed = 0;
  /// Gives every epoch an order of its own.
  bool shuffle = true;
  /// An f32 input with one element a row, which is fed 1 for a sample and 0 for the rows that fill
  /// up the last batch of an epoch. Without one, training leaves out a last partial batch, and
  /// `validate` needs up to two micro-batches a row to count it.
  std::string mask = {};
};

/// Samples in the caller's memory, which must outlive this. Each array holds all the samples of
/// one of the program's inputs [batch, ...], one after another:
///
///     MemoryData data({{"x", features}, {"y", targets}}, program, {.mask = "mask"});
class MemoryData : public Data {
public:
  MemoryData(Batch arrays, const Program& program, MemoryOptions options = {});

  int64_t samples() const { return samples_; }
  int64_t size() const override;
  int64_t read(int64_t index, BatchBuffer& buffer) const override;
  /// Covers all of each array.
  uint64_t fingerprint() const override;
  bool matches(uint64_t stored) const override;
  std::optional<UnevenPass> unevenPass() const override;
  int64_t readSamples(std::span<const int64_t> samples, BatchBuffer& buffer) const override;

private:
  Batch arrays_;
  MemoryOptions options_;
  int64_t samples_ = 0;
  /// Rows in a batch.
  int64_t rows_ = 0;
};

} // namespace ingot
