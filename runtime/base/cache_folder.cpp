#include "runtime/base/cache_folder.h"

#include "runtime/base/refuse.h"

#include <ingot/types.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <vector>

namespace ingot {

namespace {

namespace fs = std::filesystem;

constexpr uint32_t kDefaultMebibytes = 1024;
constexpr size_t kHashDigits = 32;
/// A draft this old was left by a process that died while it wrote.
constexpr std::chrono::hours kDraftLife{1};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

fs::path cachePath() {
  if (const std::string_view folder = variable("INGOT_CACHE_DIR"); !folder.empty())
    return folder;
  // The XDG specification has a relative path ignored.
  if (const std::string_view caches = variable("XDG_CACHE_HOME"); caches.starts_with('/'))
    return fs::path(caches) / "ingot";
  const std::string_view home = variable("HOME");
  return home.empty() ? fs::path() : fs::path(home) / ".cache" / "ingot";
}

uint64_t cacheLimit() {
  const std::string text(variable("INGOT_CACHE_MIB"));
  uint32_t mebibytes = kDefaultMebibytes;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  if (!text.empty() && (error != std::errc() || *end != '\0'))
    refuse("INGOT_CACHE_MIB is '{}'; give the compile cache's size as a whole number of MiB, or 0 "
           "to turn it off",
           text);
  return mebibytes * 1_MiB;
}

bool isEntryOrDraft(std::string_view name, std::string_view extension) {
  const bool isDraft = name.ends_with(".part");
  if (isDraft && name.starts_with('.'))
    name.remove_prefix(1);
  return name.find_first_not_of("0123456789abcdef") == kHashDigits &&
         (isDraft ? name.substr(kHashDigits).starts_with(extension)
                  : name.substr(kHashDigits) == extension);
}

} // namespace

std::optional<CacheFolder> CacheFolder::find() {
  CacheFolder folder = {cachePath(), cacheLimit()};
  if (folder.path.empty() || folder.limit == 0)
    return std::nullopt;
  return folder;
}

void CacheFolder::markUsed(const fs::path& entry) {
  std::error_code readOnly;
  fs::last_write_time(entry, fs::file_time_type::clock::now(), readOnly);
}

void CacheFolder::trim(std::string_view extension) const {
  struct Stored {
    fs::file_time_type used;
    uint64_t bytes;
    fs::path path;
  };
  std::vector<Stored> entries;
  std::error_code error;
  for (fs::directory_iterator file(path, error), end; file != end; file.increment(error)) {
    if (!isEntryOrDraft(file->path().filename().native(), extension))
      continue;
    // Another process may have removed it by now.
    std::error_code noTime;
    std::error_code noSize;
    const Stored stored{file->last_write_time(noTime), file->file_size(noSize), file->path()};
    if (noTime || noSize)
      continue;
    if (stored.path.extension() == extension)
      entries.push_back(stored);
    else if (fs::file_time_type::clock::now() - stored.used > kDraftLife)
      fs::remove(stored.path, error);
  }
  std::ranges::sort(entries, std::greater(), &Stored::used);
  uint64_t total = 0;
  for (const Stored& entry : entries) {
    total += entry.bytes;
    if (total > limit)
      fs::remove(entry.path, error);
  }
}

bool createPrivateFolders(const fs::path& path) {
  const auto create = [&] { return mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST; };
  return create() || (errno == ENOENT && path.has_parent_path() &&
                      createPrivateFolders(path.parent_path()) && create());
}

} // namespace ingot
