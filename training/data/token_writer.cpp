#include "training/data/token_writer.h"

#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "training/data/encode.h"
#include "training/data/records.h"
#include "training/data/spool.h"

#include <ingot/token_file.h>

#include <algorithm>

namespace ingot {

namespace {

namespace fs = std::filesystem;

constexpr int64_t kPartTokens = 1 << 16;

uint8_t idBytesOf(const Tokenizer* tokenizer) {
  if (!tokenizer)
    return sizeof(uint8_t);
  return tokenizer->vocabulary() - 1 <= UINT16_MAX ? sizeof(uint16_t) : sizeof(uint32_t);
}

class TokenWriter {
public:
  /// `file` must be empty.
  TokenWriter(File file, const Tokenizer* tokenizer)
      : tokenizer_(tokenizer ? std::optional(tokenizer->lossless()) : std::nullopt),
        output_(std::move(file)), header_{.idBytes = idBytesOf(tokenizer),
                                          .tokenizer = tokenizer ? tokenizer->fingerprint(0) : 0} {
    output_.append(header_.blank());
  }

  void addFile(const DataFile& file) {
    const fs::path& path = file.path;
    const uint64_t before = header_.tokens;
    if (file.kind == DataKind::tokens)
      refuse("'{}' is a token file already; give text or JSON", path.c_str());
    if (file.kind == DataKind::text)
      encodeFile(path, tokenizer(), [&](std::span<const int32_t> ids) { add(ids); });
    else
      readRecords(path, [&](auto prompt, auto text) { addDocument(prompt, text); });
    if (header_.tokens == before)
      refuse("'{}' has no text to learn from; give a file with text in it", path.c_str());
  }

  File& finish() {
    for (uint64_t bytes = header_.tokens * header_.idBytes; bytes % 8 != 0; ++bytes)
      output_.append(uint8_t{0});
    if (documents_)
      appendDocuments(documents_->flush());
    File& file = output_.flush();
    if (tokenizer_)
      describeTokenizer();
    header_.contents = output_.checksum();
    header_.checksum = header_.expectedChecksum();
    file.seek(0);
    file.write(std::as_bytes(std::span(&header_, 1)));
    return file;
  }

  TextCounts counts() const {
    return {static_cast<int64_t>(header_.tokens), static_cast<int64_t>(header_.documents)};
  }

private:
  const Tokenizer* tokenizer() const { return tokenizer_ ? &*tokenizer_ : nullptr; }

  void describeTokenizer() {
    header_.configured = configuredDigest(*tokenizer_, header_.largestId);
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

  /// Prompt and completion are encoded separately, so the model learns from the ids that a prompt
  /// alone gives.
  void addDocument(std::string_view promptText, std::string_view text) {
    std::vector<int32_t> prompt = encodeText(promptText, tokenizer());
    std::vector<int32_t> targets = encodeText(text, tokenizer(), /*continues=*/!prompt.empty());
    if (prompt.empty() && targets.empty())
      return;
    if (tokenizer_) {
      // Text that went through a chat template already spells the prefix and the end token.
      const std::vector<int32_t>& prefix = tokenizer_->prefix();
      if (std::ranges::mismatch(prefix, prompt.empty() ? targets : prompt).in1 != prefix.end())
        prompt.insert(prompt.begin(), prefix.begin(), prefix.end());
      if (const auto end = tokenizer_->endOfText(); end && !tokenizer_->endsText(targets))
        targets.push_back(*end);
    }
    if (targets.empty() || prompt.size() + targets.size() < 2)
      return;
    add(prompt);
    add(targets);
    if (!documents_)
      documents_.emplace(File::temporary());
    documents_->append(StoredDocument{static_cast<int64_t>(header_.tokens), std::ssize(prompt)});
    ++header_.documents;
  }

  void appendDocuments(const File& table) {
    std::vector<StoredDocument> part;
    for (uint64_t done = 0; done < header_.documents; done += part.size()) {
      part.resize(std::min<uint64_t>(kPartTokens / 16, header_.documents - done));
      table.read(done * sizeof(StoredDocument), std::as_writable_bytes(std::span(part)));
      for (const StoredDocument& document : part)
        output_.append(document);
    }
  }

  std::optional<Tokenizer> tokenizer_;
  Spool output_;
  TokenFileHeader header_;
  /// The documents follow the ids in the file, whose number is not known until the end.
  std::optional<Spool> documents_;
};

void readTokenFile(const Shard& shard,
                   const std::function<void(std::span<const int32_t>, bool)>& onIds) {
  std::vector<int32_t> ids;
  int64_t offset = 0;
  for (int64_t index = 0; index < std::max<int64_t>(shard.documents(), 1); ++index) {
    Document document = {.end = shard.size()};
    if (shard.documents() > 0)
      shard.read(index, std::span(&document, 1));
    for (; offset < document.end; offset += std::ssize(ids)) {
      ids.resize(std::min(kPartTokens, document.end - offset));
      shard.read(offset, ids);
      onIds(ids, offset + std::ssize(ids) == document.end);
    }
  }
}

} // namespace

Shard tokenizeToShard(std::span<const DataFile> files, const Tokenizer* tokenizer) {
  TokenWriter writer(File::temporary(), tokenizer);
  for (const DataFile& file : files)
    writer.addFile(file);
  return Shard::ofTemporary(std::move(writer.finish()), nameOf(files));
}

TextCounts writeTokenFile(const Files& files, const Tokenizer* tokenizer, const fs::path& output) {
  const std::vector<DataFile> inputs = openDataFiles(files);
  areDocuments(inputs);
  Draft draft = draftOutput(output, kTokenFileOutput);
  TokenWriter writer(draft.file().duplicate(), tokenizer);
  for (const DataFile& input : inputs)
    writer.addFile(input);
  writer.finish();
  draft.publish();
  return writer.counts();
}

void readTokens(const Files& files, const Tokenizer* tokenizer,
                const std::function<void(std::span<const int32_t> ids, bool ends)>& onIds,
                int idBytes) {
  for (const DataFile& file : openDataFiles(files)) {
    if (file.kind == DataKind::tokens) {
      readTokenFile(Shard::ofTokenFile(file.path, idBytes), onIds);
    } else if (file.kind == DataKind::records) {
      readRecords(file.path, [&](std::string_view prompt, std::string_view text) {
        onIds(encodeText(prompt, tokenizer), false);
        onIds(encodeText(text, tokenizer, /*continues=*/!prompt.empty()), true);
      });
    } else {
      encodeFile(file.path, tokenizer, [&](std::span<const int32_t> ids) { onIds(ids, false); });
      onIds({}, true);
    }
  }
}

TokenFileInfo verifyTokenFile(const fs::path& file, int idBytes) {
  return Shard::ofTokenFile(file, idBytes).describe();
}

} // namespace ingot
