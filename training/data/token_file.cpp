#include "runtime/base/output.h"
#include "training/data/documents.h"
#include "training/data/encode.h"
#include "training/data/shard.h"
#include "training/data/token_writer.h"

#include <ingot/token_file.h>

#include <algorithm>

namespace ingot {

namespace {

namespace fs = std::filesystem;

constexpr int64_t kPartTokens = 1 << 16;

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

TextCounts writeTokenFile(const Files& files, const Tokenizer* tokenizer, const fs::path& output,
                          const TokenizeOptions& options) {
  const std::vector<DataFile> inputs = openDataFiles(files);
  areDocuments(inputs);
  Draft draft = draftOutput(output, kTokenFileOutput);
  const TextCounts counts = writeTokens(inputs, tokenizer, options, draft.file().duplicate());
  draft.publish();
  return counts;
}

void readTokens(const Files& files, const Tokenizer* tokenizer,
                const std::function<void(std::span<const int32_t> ids, bool ends)>& onIds,
                int idBytes, const TokenizeOptions& options) {
  for (const DataFile& file : openDataFiles(files)) {
    if (file.kind == DataKind::tokens) {
      readTokenFile(Shard::ofTokenFile(file.path, idBytes), onIds);
    } else if (file.kind == DataKind::records) {
      encodeRecords(file, tokenizer, options,
                    [&](const EncodedDocument& document, double) { onIds(document.ids, true); });
    } else {
      encodeFile(file.path, tokenizer, options.threads,
                 [&](std::span<const int32_t> ids, double) { onIds(ids, false); });
      onIds({}, true);
    }
  }
}

TokenFileInfo verifyTokenFile(const fs::path& file, int idBytes) {
  return Shard::ofTokenFile(file, idBytes).describe();
}

} // namespace ingot
