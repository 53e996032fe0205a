#include "training/pt2/zip_file.h"

#include "runtime/base/refuse.h"

#include <ingot/types.h>
#include <zip.h>

#include <algorithm>
#include <vector>

namespace ingot::pt2 {

namespace {

constexpr int64_t kMaxEntries = 1 << 18;
constexpr uint64_t kMaxTextBytes = 256_MiB;
/// PyTorch does not compress. Another program may have, but weights hardly shrink.
constexpr uint64_t kMaxExpansion = 32;
constexpr uint64_t kAlwaysAllowedBytes = 64_MiB;

} // namespace

void Zip::Closer::operator()(zip* archive) const { zip_discard(archive); }

void Zip::Closer::operator()(zip_file* entry) const { zip_fclose(entry); }

Zip::Zip(const std::filesystem::path& path) {
  int code = 0;
  archive_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
  if (!archive_ && code == ZIP_ER_NOZIP)
    refuse("it has no list of contents at its end, so it is cut short or damaged");
  if (!archive_) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    refuse("it is damaged: {}", reason);
  }
  std::error_code unknown;
  const uint64_t fileBytes = std::filesystem::file_size(path, unknown);
  listEntries(unknown ? 0 : fileBytes);
}

void Zip::listEntries(uint64_t fileBytes) {
  const int64_t count = zip_get_num_entries(archive_.get(), 0);
  if (count > kMaxEntries)
    refuse("it has {} entries, and the limit is {}", count, kMaxEntries);
  const uint64_t limit = std::max(kAlwaysAllowedBytes, fileBytes * kMaxExpansion);
  uint64_t total = 0;
  for (int64_t index = 0; index < count; ++index) {
    zip_stat_t stat;
    if (zip_stat_index(archive_.get(), index, ZIP_FL_ENC_RAW, &stat) != 0)
      refuse("it is damaged: {}", zip_strerror(archive_.get()));
    if (stat.size > limit - total)
      refuse("it has {} and claims to unpack to more than the limit of {}", formatBytes(fileBytes),
             formatBytes(limit));
    total += stat.size;
    std::string_view name = stat.name;
    // A program that packs a folder again lists the folders too, and on a Mac their attributes.
    if (name.ends_with('/') || name.starts_with("__MACOSX/"))
      continue;
    name.remove_prefix(name.find('/') + 1);
    if (!entries_.emplace(name, Entry{stat.index, stat.size}).second)
      refuse("it has the entry '{}' twice", name);
  }
}

uint64_t Zip::bytesOf(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end())
    refuse("it lacks the entry '{}'", name);
  return found->second.bytes;
}

std::string Zip::text(const std::string& name) {
  const uint64_t bytes = bytesOf(name);
  if (bytes > kMaxTextBytes)
    refuse("its entry '{}' has {}, and the limit is {}", name, formatBytes(bytes),
           formatBytes(kMaxTextBytes));
  std::string whole(bytes, '\0');
  read(name, 0, std::as_writable_bytes(std::span(whole)));
  check(name);
  return whole;
}

void Zip::read(const std::string& name, uint64_t offset, std::span<std::byte> bytes) {
  moveTo(name, offset);
  readOn(bytes);
}

void Zip::check(const std::string& name) {
  const uint64_t bytes = bytesOf(name);
  Entry& entry = entries_.at(name);
  if (entry.isChecked)
    return;
  moveTo(name, bytes);
  // libzip compares the checksum when it meets the end.
  std::byte beyond{};
  if (const int64_t count = zip_fread(open_.get(), &beyond, 1); count != 0)
    refuseOpenEntry(count < 0 ? zip_file_strerror(open_.get()) : "it is longer than it claims");
  open_.reset();
  entry.isChecked = true;
}

void Zip::moveTo(const std::string& name, uint64_t offset) {
  if (!open_ || openName_ != name || position_ > offset) {
    openName_ = name;
    position_ = 0;
    open_.reset(zip_fopen_index(archive_.get(), entries_.at(name).index, 0));
    if (!open_)
      refuseOpenEntry(zip_strerror(archive_.get()));
  }
  // Seeking would leave the checksum unchecked.
  std::vector<std::byte> skipped(std::min(offset - position_, 1_MiB));
  while (position_ < offset)
    readOn(std::span(skipped).first(std::min<uint64_t>(offset - position_, skipped.size())));
}

void Zip::readOn(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const int64_t count = zip_fread(open_.get(), bytes.data(), std::min(bytes.size(), 1_GiB));
    if (count <= 0)
      refuseOpenEntry(count < 0 ? zip_file_strerror(open_.get()) : "it is shorter than it claims");
    bytes = bytes.subspan(count);
    position_ += count;
  }
}

void Zip::refuseOpenEntry(std::string_view fault) {
  const std::string message = fmt::format("its entry '{}' is damaged: {}", openName_, fault);
  open_.reset();
  throw InputError(message);
}

} // namespace ingot::pt2
