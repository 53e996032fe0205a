#include "training/data/watched_file.h"

#include <fmt/core.h>
#include <ingot/error.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

namespace ingot {

namespace {

using namespace std::chrono_literals;

constexpr uint64_t kPartBytes = 1 << 18;

std::chrono::nanoseconds timeOf(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// Files are stamped by a clock that ticks every few milliseconds, so a second change within the
/// tick of the first would not show.
void awaitTickAfter(const timespec& stamp) {
  while (true) {
    timespec now = {};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    // A stamp that is far ahead comes from another machine's clock.
    if (const auto ahead = timeOf(stamp) - timeOf(now); ahead < 0ms || ahead > 20ms)
      return;
    std::this_thread::sleep_for(1ms);
  }
}

/// A corpus may have more files than a process can hold open. Half of that limit is left to the
/// rest of the process.
bool canStayOpen(const File& file) {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<rlim_t>(file.descriptor()) < limit.rlim_cur / 2;
}

uint64_t checksumOfFile(const File& file, uint64_t size) {
  Checksum checksum;
  std::vector<std::byte> part;
  for (uint64_t offset = 0; offset < size; offset += part.size()) {
    part.resize(std::min(kPartBytes, size - offset));
    file.read(offset, part);
    checksum.add(part);
  }
  return checksum.value();
}

} // namespace

WatchedFile::WatchedFile(const std::filesystem::path& path)
    : name_(path), file_(File::openToRead(path)) {
  std::error_code noFolder;
  path_ = std::filesystem::current_path(noFolder) / path;
  fstat(file_->descriptor(), &opened_);
  awaitTickAfter(opened_.st_ctim);
  if (!canStayOpen(*file_))
    file_.reset();
}

WatchedFile::WatchedFile(File temporary) : file_(std::move(temporary)) {
  fstat(file_->descriptor(), &opened_);
}

void WatchedFile::read(uint64_t offset, std::span<std::byte> bytes) const {
  std::optional<File> reopened;
  try {
    if (!file_)
      reopened = File::openToRead(path_);
  } catch (const InputError& error) {
    // This is no InputError, since the data was sound when the run opened it.
    throw Error(error.what());
  }
  const File& file = file_ ? *file_ : *reopened;
  const std::scoped_lock lock(mutex_);
  try {
    file.read(offset, bytes);
  } catch (const Error&) {
    check(file);
    throw;
  }
  // The check follows the read, since a write stamps the file before it changes any byte.
  check(file);
  if (offset <= checksummed_ && checksummed_ < offset + bytes.size()) {
    checksum_.add(bytes.subspan(checksummed_ - offset));
    checksummed_ = offset + bytes.size();
  }
}

void WatchedFile::check(const File& file) const {
  if (name_.empty())
    return;
  struct stat now = {};
  fstat(file.descriptor(), &now);
  if (now.st_size != opened_.st_size || timeOf(now.st_mtim) != timeOf(opened_.st_mtim))
    failChanged();
  // A new owner, mode, name or link does no harm, but looks like an edit whose time was set back.
  if (timeOf(now.st_ctim) != timeOf(opened_.st_ctim) && checksummed_ == size()) {
    if (checksumOfFile(file, size()) != checksum_.value())
      failChanged();
    opened_.st_ctim = now.st_ctim;
  }
}

void WatchedFile::failChanged() const {
  throw Error(fmt::format("the data '{}' was changed while in use; a run resumes once the file "
                          "holds what it held",
                          name_.c_str()));
}

uint64_t WatchedFile::checksum() const {
  std::vector<std::byte> part;
  std::unique_lock lock(mutex_);
  while (checksummed_ < size()) {
    const uint64_t offset = checksummed_;
    part.resize(std::min(kPartBytes, size() - offset));
    lock.unlock();
    read(offset, part);
    lock.lock();
  }
  return checksum_.value();
}

} // namespace ingot
