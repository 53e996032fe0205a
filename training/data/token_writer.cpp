#include "training/data/token_writer.h"

#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "training/data/documents.h"
#include "training/data/encode.h"
#include "training/data/spool.h"
#include "training/data/token_format.h"

#include <algorithm>
#include <chrono>

namespace ingot {

namespace {

namespace fs = std::filesystem;

/// Says now and then how far a long job is.
class Progress {
public:
  explicit Progress(std::span<const DataFile> files) : name_(nameOf(files)) {
    std::error_code unknown;
    for (const DataFile& file : files)
      ends_.push_back(ends_.back() + static_cast<double>(fs::file_size(file.path, unknown)));
  }

  void show(double shareOfFile, uint64_t tokens) {
    const Clock::time_point now = Clock::now();
    if (now < due_)
      return;
    due_ = now + std::clamp<Clock::duration>((now - started_) / 4, kFirstWait, kLongestWait);
    const double done = std::lerp(ends_[file_], ends_[file_ + 1], shareOfFile) / ends_.back();
    note("tokenising {}: {:.0f}%, {} tokens", name_, 100 * done, tokens);
  }

  void finishFile() { ++file_; }

private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kFirstWait{1};
  static constexpr std::chrono::seconds kLongestWait{30};

  std::string name_;
  /// The bytes before each file, and those of all.
  std::vector<double> ends_ = {0};
  size_t file_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point due_ = started_ + kFirstWait;
};

uint8_t idBytesOf(const Tokenizer* tokenizer) {
  if (!tokenizer)
    return sizeof(uint8_t);
  return tokenizer->vocabulary() - 1 <= UINT16_MAX ? sizeof(uint16_t) : sizeof(uint32_t);
}

class TokenWriter {
public:
  /// `file` must be empty.
  TokenWriter(File file, const Tokenizer* tokenizer, const TokenizeOptions& options)
      : tokenizer_(tokenizer ? std::optional(tokenizer->lossless()) : std::nullopt),
        options_(options), output_(std::move(file)),
        header_{.idBytes = idBytesOf(tokenizer),
                .tokenizer = tokenizer ? tokenizer->fingerprint(0) : 0} {
    output_.append(header_.blank());
  }

  void addFile(const DataFile& file, Progress& progress) {
    const fs::path& path = file.path;
    const uint64_t before = header_.tokens;
    if (file.kind == DataKind::tokens)
      refuse("'{}' is a token file already; give text or JSON", path.c_str());
    if (file.kind == DataKind::text)
      encodeFile(path, tokenizer(), options_.threads,
                 [&](std::span<const int32_t> ids, double done) {
                   add(ids);
                   progress.show(done, header_.tokens);
                 });
    else
      encodeRecords(file, tokenizer(), options_, [&](EncodedDocument& document, double done) {
        addDocument(document);
        progress.show(done, header_.tokens);
      });
    if (header_.tokens == before)
      refuse("'{}' has no text to learn from; give a file with text in it", path.c_str());
  }

  void finish() {
    for (uint64_t bytes = header_.tokens * header_.idBytes; bytes % 8 != 0; ++bytes)
      output_.append(uint8_t{0});
    if (documents_)
      append(documents_->flush(), header_.documents);
    if (mask_) {
      advanceMaskTo(header_.maskBlocks());
      append(mask_->flush(), blocks_);
    }
    File& file = output_.flush();
    if (tokenizer_)
      describeTokenizer();
    header_.contents = output_.checksum();
    header_.checksum = header_.expectedChecksum();
    file.seek(0);
    file.write(std::as_bytes(std::span(&header_, 1)));
  }

  TextCounts counts() const {
    return {static_cast<int64_t>(header_.tokens), static_cast<int64_t>(header_.documents)};
  }

private:
  const Tokenizer* tokenizer() const { return tokenizer_ ? &*tokenizer_ : nullptr; }

  void describeTokenizer() {
    header_.configured = configuredDigest(*tokenizer_, header_);
    if (header_.documents == 0)
      return;
    header_.prefix = std::min<size_t>(tokenizer_->prefix().size(), UINT8_MAX);
    header_.end = tokenizer_->endOfText().value_or(-1) + 1;
  }

  void add(std::span<const int32_t> ids) {
    for (const int32_t id : ids) {
      if (header_.idBytes == sizeof(uint8_t))
        output_.append(static_cast<uint8_t>(id));
      else if (header_.idBytes == sizeof(uint16_t))
        output_.append(static_cast<uint16_t>(id));
      else
        output_.append(id);
      header_.largestId = std::max<uint32_t>(header_.largestId, id);
    }
    header_.tokens += ids.size();
  }

  /// Text that went through a chat template already spells the prefix and the end token.
  void addSpecialTokens(EncodedDocument& document) const {
    std::vector<int32_t>& ids = document.ids;
    const std::vector<int32_t>& prefix = tokenizer_->prefix();
    const std::span start =
        std::span(ids).first(document.prompt > 0 ? document.prompt : ids.size());
    if (std::ranges::mismatch(prefix, start).in1 != prefix.end()) {
      ids.insert(ids.begin(), prefix.begin(), prefix.end());
      document.prompt += std::ssize(prefix);
    }
    if (const auto end = tokenizer_->endOfText();
        end && !tokenizer_->endsText(std::span(ids).subspan(document.prompt)))
      ids.push_back(*end);
  }

  void addDocument(EncodedDocument& document) {
    const std::vector<int32_t>& ids = document.ids;
    if (tokenizer_ && !document.isChat() && !ids.empty())
      addSpecialTokens(document);
    if (std::ssize(ids) < std::max<int64_t>(document.prompt + 1, 2))
      return;
    if (document.isChat())
      maskChat(document);
    add(ids);
    if (!documents_)
      documents_.emplace(File::temporary());
    documents_->append(StoredDocument{static_cast<int64_t>(header_.tokens),
                                      document.isChat() ? kChatPrompt : document.prompt});
    ++header_.documents;
  }

  /// For the chat whose ids come next.
  void maskChat(const EncodedChat& chat) {
    if (!mask_)
      mask_.emplace(File::temporary());
    header_.hasMask = 1;
    int64_t at = 0;
    const auto maskUpTo = [&](int64_t end) {
      for (; at < end; ++at) {
        const uint64_t token = header_.tokens + at;
        advanceMaskTo(token / kMaskBlockTokens);
        block_[token % kMaskBlockTokens / 8] |= 1U << (token % 8);
      }
    };
    for (const auto [begin, end] : chat.learnt) {
      maskUpTo(begin);
      at = end;
    }
    maskUpTo(std::ssize(chat.ids));
  }

  void advanceMaskTo(uint64_t block) {
    for (; blocks_ < block; ++blocks_)
      mask_->append(std::exchange(block_, {}));
  }

  /// A StoredDocument is as long as a MaskBlock.
  void append(const File& table, uint64_t entries) {
    std::vector<MaskBlock> part;
    for (uint64_t done = 0; done < entries; done += part.size()) {
      part.resize(std::min<uint64_t>(Spool::kBufferBytes / sizeof(MaskBlock), entries - done));
      table.read(done * sizeof(MaskBlock), std::as_writable_bytes(std::span(part)));
      for (const MaskBlock& entry : part)
        output_.append(entry);
    }
  }

  std::optional<Tokenizer> tokenizer_;
  const TokenizeOptions& options_;
  Spool output_;
  TokenFileHeader header_;
  /// The documents follow the ids in the file, whose number is not known until the end.
  std::optional<Spool> documents_;
  /// From the first chat on: the mask's first `blocks_` blocks, and the one after them.
  std::optional<Spool> mask_;
  uint64_t blocks_ = 0;
  MaskBlock block_ = {};
};

} // namespace

TextCounts writeTokens(std::span<const DataFile> files, const Tokenizer* tokenizer,
                       const TokenizeOptions& options, File output) {
  TokenWriter writer(std::move(output), tokenizer, options);
  Progress progress(files);
  for (const DataFile& file : files) {
    writer.addFile(file, progress);
    progress.finishFile();
  }
  writer.finish();
  return writer.counts();
}

} // namespace ingot
