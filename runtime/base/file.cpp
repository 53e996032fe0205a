#include "runtime/base/file.h"

#include "runtime/base/refuse.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace ingot {

namespace {

struct stat statusOf(int descriptor) {
  struct stat status = {};
  fstat(descriptor, &status);
  return status;
}

} // namespace

std::string lastSystemError() { return std::generic_category().message(errno); }

void Unmapper::operator()(uint8_t* start) const { munmap(start, bytes); }

File::File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0)
    close(descriptor_);
}

File File::openToRead(const std::filesystem::path& path) {
  // Without O_NONBLOCK, a named pipe would wait for a writer before it could be refused.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    refuse("cannot read '{}': {}", path.c_str(), lastSystemError());
  File file(descriptor, path);
  const mode_t mode = statusOf(descriptor).st_mode;
  if (!S_ISREG(mode))
    refuse("cannot read '{}': it is a {}, and a regular file is needed", path.c_str(),
           S_ISDIR(mode) ? "directory" : "pipe or device");
  return file;
}

File File::openToWrite(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);
  if (descriptor < 0)
    refuse("cannot write '{}': {}", path.c_str(), lastSystemError());
  return {descriptor, path};
}

File File::openFolder(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0)
    refuse("cannot open the folder '{}': {}", path.c_str(), lastSystemError());
  return {descriptor, path};
}

File File::inMemory(const std::string& name) {
  const int descriptor = memfd_create(name.c_str(), MFD_CLOEXEC);
  if (descriptor < 0)
    throw Error(fmt::format("cannot create a file in memory: {}", lastSystemError()));
  return {descriptor, name};
}

File File::temporary() {
  const char* variable = std::getenv("TMPDIR");
  const std::string folder = variable && *variable != 0 ? variable : "/var/tmp";
  std::string name = folder + "/ingot-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0)
    refuse("cannot write a temporary file in '{}': {}; set TMPDIR to another folder", folder,
           lastSystemError());
  unlink(name.c_str());
  return {descriptor, name};
}

size_t File::size() const { return statusOf(descriptor_).st_size; }

Mapping File::map() const {
  const size_t bytes = size();
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED)
    fail("map");
  return {static_cast<uint8_t*>(start), {bytes}};
}

void File::read(uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count == 0)
      throw Error(fmt::format("cannot read '{}': it was cut short while in use", name_));
    if (count > 0) {
      bytes = bytes.subspan(count);
      offset += count;
    } else if (errno != EINTR) {
      fail("read");
    }
  }
}

void File::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0)
      bytes = bytes.subspan(written);
    else if (errno != EINTR)
      fail("write");
  }
}

void File::seek(uint64_t offset) {
  if (lseek(descriptor_, offset, SEEK_SET) < 0)
    fail("write");
}

void File::truncate(uint64_t bytes) {
  if (S_ISREG(statusOf(descriptor_).st_mode) &&
      (ftruncate(descriptor_, bytes) != 0 || lseek(descriptor_, bytes, SEEK_SET) < 0))
    fail("write");
}

void File::sync() {
  if (fsync(descriptor_) != 0)
    fail("write");
}

bool File::tryLock() {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno == ENOLCK || errno == ENOSYS ||
      errno == EOPNOTSUPP)
    return true;
  if (errno != EWOULDBLOCK)
    fail("lock");
  return false;
}

File File::duplicate() const {
  const int higher = fcntl(descriptor_, F_DUPFD_CLOEXEC, descriptor_ + 1);
  if (higher < 0)
    fail("reopen");
  return {higher, name_};
}

void File::renumber() { *this = duplicate(); }

void File::fail(const char* action) const {
  throw Error(fmt::format("cannot {} '{}': {}", action, name_, lastSystemError()));
}

} // namespace ingot
