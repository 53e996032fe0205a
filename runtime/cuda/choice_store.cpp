#include "runtime/cuda/choice_store.h"

#include "runtime/base/cache_folder.h"
#include "runtime/base/checksum.h"
#include "runtime/base/output.h"

#include <fmt/core.h>
#include <ingot/error.h>

namespace ingot::cuda {

namespace {

/// Raise it when admission demands more, so that no earlier choice is found.
constexpr uint64_t kRevision = 1;
constexpr size_t kMostBytes = size_t{1} << 16U;

} // namespace

ChoiceStore::ChoiceStore() {
  if (const std::optional<CacheFolder> cache = CacheFolder::find())
    folder_ = cache->path / "kernel-choices";
}

std::filesystem::path ChoiceStore::fileOf(const std::string& key) const {
  return folder_ / fmt::format("{:016x}.txt", checksumOf(std::as_bytes(std::span(key)), kRevision));
}

std::optional<std::string> ChoiceStore::find(const std::string& key) const {
  if (folder_.empty())
    return std::nullopt;
  try {
    const File file = File::openToRead(fileOf(key));
    std::string text(std::min(file.size(), kMostBytes), '\0');
    file.read(0, std::as_writable_bytes(std::span(text)));
    if (text.starts_with(key + '\n'))
      return text.substr(key.size() + 1);
  } catch (const Error&) {
    return std::nullopt; // Missing or unreadable; `put` will replace it.
  }
  return std::nullopt;
}

void ChoiceStore::put(const std::string& key, const std::string& text) const {
  if (folder_.empty() || !createPrivateFolders(folder_))
    return;
  try {
    const std::string whole = key + '\n' + text;
    Draft draft(folder_, fileOf(key));
    draft.file().write(std::as_bytes(std::span(whole)));
    draft.publish();
  } catch (const Error&) {
    return; // The caller has its choice either way.
  }
}

} // namespace ingot::cuda
