#include "training/data/token_cache.h"

#include "runtime/base/build_id.h"
#include "runtime/base/cache_folder.h"
#include "runtime/base/output.h"
#include "runtime/base/warn.h"
#include "training/data/spool.h"
#include "training/data/token_writer.h"

#include <fmt/format.h>
#include <ingot/error.h>

#include <algorithm>
#include <array>

namespace ingot {

namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".tokens";
/// These decide how words are split and normalised.
constexpr std::array<std::string_view, 2> kLibraries = {"libpcre2", "libutf8proc"};

/// 32 hexadecimal digits: those of the files, and those of how they are read.
std::string keyOf(std::span<const DataFile> files, const Tokenizer* tokenizer,
                  const Columns& columns) {
  const auto add = [](uint64_t& hash, std::string_view text) {
    hash = checksumOf(std::as_bytes(std::span(text)), hash);
  };
  uint64_t contents = 0;
  for (const DataFile& file : files)
    add(contents, fmt::format("{} {}", file.holdsDocuments, WatchedFile(file.path).checksum()));

  Metadata settings = {{"build", buildId(kLibraries)}};
  if (tokenizer)
    tokenizer->storeIn(settings);
  for (const auto& [key, column] : columns)
    settings["column " + key] = column;
  uint64_t reading = 0;
  for (const auto& [key, value] : settings) {
    add(reading, key);
    add(reading, value);
  }
  return fmt::format("{:016x}{:016x}", contents, reading);
}

std::optional<Shard> load(const fs::path& path, const std::string& name) {
  try {
    Shard shard = Shard::ofPrivate(File::openToRead(path), name);
    shard.checkContents();
    CacheFolder::markUsed(path);
    return shard;
  } catch (const Error&) {
    return std::nullopt; // Missing or damaged; `store` will replace it.
  }
}

void store(const File& tokens, const CacheFolder& cache, const fs::path& path) {
  const uint64_t size = tokens.size();
  if (size > cache.limit) {
    note("the tokens take {}, too much for the cache; `ingot tokenize -o FILE` keeps them",
         formatBytes(size));
    return;
  }
  if (!createPrivateFolders(cache.path))
    return;
  try {
    Draft draft(cache.path, path);
    std::vector<std::byte> part;
    for (uint64_t offset = 0; offset < size; offset += part.size()) {
      part.resize(std::min<uint64_t>(Spool::kBufferBytes, size - offset));
      tokens.read(offset, part);
      draft.file().write(part);
    }
    draft.publish();
  } catch (const Error&) {
    return; // The caller has its tokens either way.
  }
  cache.trim(kExtension);
}

} // namespace

Tokenized tokenizeToShard(std::span<const DataFile> files, const Tokenizer* tokenizer,
                          const TokenizeOptions& options) {
  const std::string name = nameOf(files);
  // Without a tokenizer there is little to save.
  std::optional<CacheFolder> cache = tokenizer ? CacheFolder::find() : std::nullopt;
  const auto entry = [&] {
    return cache->path / keyOf(files, tokenizer, options.columns).append(kExtension);
  };
  fs::path path;
  if (cache) {
    cache->path /= "tokens";
    path = entry();
    if (std::optional<Shard> cached = load(path, name))
      return {std::move(*cached), /*wasCached=*/true};
  }
  File tokens = File::temporary();
  std::vector<std::string> warnings;
  {
    const HeldWarnings held(warnings);
    writeTokens(files, tokenizer, options, tokens.duplicate());
  }
  std::ranges::for_each(warnings, warn);
  // The next run must warn too, and a file may have been edited since it was hashed.
  if (cache && warnings.empty() && path == entry())
    store(tokens, *cache, path);
  return {Shard::ofPrivate(std::move(tokens), name)};
}

} // namespace ingot
