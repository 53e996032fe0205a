#include "runtime/base/cache_folder.h"

#include "runtime/base/refuse.h"

#include <ingot/types.h>
#include <sys/stat.h>

#include <cerrno>
#include <charconv>
#include <cstdlib>

namespace ingot {

namespace {

namespace fs = std::filesystem;

constexpr uint32_t kDefaultMebibytes = 1024;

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

} // namespace

std::optional<CacheFolder> CacheFolder::find() {
  CacheFolder folder = {cachePath(), cacheLimit()};
  if (folder.path.empty() || folder.limit == 0)
    return std::nullopt;
  return folder;
}

bool createPrivateFolders(const fs::path& path) {
  const auto create = [&] { return mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST; };
  return create() || (errno == ENOENT && path.has_parent_path() &&
                      createPrivateFolders(path.parent_path()) && create());
}

} // namespace ingot
