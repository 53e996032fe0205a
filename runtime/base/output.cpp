#include "runtime/base/output.h"

#include "runtime/base/refuse.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <optional>

namespace ingot {

namespace {

namespace fs = std::filesystem;

/// Absolute, with links followed, also one to a file that is yet to be made.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path full = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error || path.empty())
    refuse("cannot write '{}': {}", path.c_str(), error ? error.message() : "it has no name");
  if (fs::is_symlink(full, error))
    return resolved(full.parent_path() / fs::read_symlink(full));
  return full.has_filename() ? full : full.parent_path();
}

std::optional<int> standardStreamAt(const fs::path& path) {
  std::error_code unknown;
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (fs::equivalent(path, fmt::format("/proc/self/fd/{}", descriptor), unknown))
      return descriptor;
  }
  return std::nullopt;
}

void checkWritable(const fs::path& path, const fs::path& place) {
  if (access(place.c_str(), W_OK) != 0)
    refuse("cannot write '{}': {}", path.c_str(),
           errno == ENOENT ? "its folder does not exist" : lastSystemError());
}

bool isEmptyOrOfKind(const fs::path& path, const OutputKind& kind) {
  const File file = File::openToRead(path);
  std::string found(kind.signature.size(), '\0');
  if (file.size() >= kind.offset + found.size())
    file.read(kind.offset, std::as_writable_bytes(std::span(found)));
  return file.size() == 0 || found == kind.signature;
}

/// The folder itself, or else the nearest above it that exists.
fs::path nearestExisting(fs::path folder) {
  for (std::error_code unknown; !fs::exists(folder, unknown) && folder.has_relative_path();)
    folder = folder.parent_path();
  return folder;
}

[[noreturn]] void failToWrite(const fs::path& path) {
  throw Error(fmt::format("cannot write '{}': {}", path.c_str(), lastSystemError()));
}

} // namespace

fs::path fullPath(const fs::path& path) {
  std::error_code unknown;
  const fs::path full = fs::weakly_canonical(fs::absolute(path, unknown), unknown);
  return full.has_filename() ? full : full.parent_path();
}

bool isSameFile(const fs::path& a, const fs::path& b) {
  std::error_code eitherIsMissing;
  return !a.empty() && !b.empty() &&
         (fs::equivalent(a, b, eitherIsMissing) || fullPath(a) == fullPath(b));
}

bool isStream(const fs::path& path) {
  std::error_code unknown;
  return fs::is_other(path, unknown) ||
         (fs::is_regular_file(path, unknown) && standardStreamAt(path));
}

// Opening /dev/stdout anew would start at its beginning, whatever others have written there.
File openStream(const fs::path& path) {
  std::error_code unknown;
  const auto descriptor =
      fs::is_regular_file(path, unknown) ? standardStreamAt(path) : std::nullopt;
  return descriptor ? File(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0), path) : File::openToWrite(path);
}

void checkOutput(const fs::path& path, const OutputKind& kind) {
  if (kind.isText && isStream(path))
    return;
  std::error_code unknown;
  if (fs::exists(path, unknown)) {
    if (!fs::is_regular_file(path, unknown))
      refuse("cannot write '{}': it is not a plain file", path.c_str());
    if (!isEmptyOrOfKind(path, kind))
      refuse("writing '{}' would overwrite a file that is no {}; name another", path.c_str(),
             kind.name);
    checkWritable(path, path);
  }
  checkWritable(path, resolved(path).parent_path() / ".");
}

Draft::Draft(const fs::path& folder, const fs::path& target)
    : target_(target),
      part_(folder / fmt::format(".{}.{}.part", target.filename().c_str(), gettid())),
      file_(create()) {}

File Draft::create() {
  int descriptor = open(part_.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, DEFFILEMODE);
  if (descriptor < 0 && errno == EOPNOTSUPP) {
    descriptor = open(part_.c_str(), O_CREAT | O_TRUNC | O_RDWR | O_CLOEXEC, DEFFILEMODE);
    hasName_ = true;
  }
  if (descriptor < 0)
    failToWrite(target_);
  return {descriptor, target_};
}

Draft::~Draft() {
  if (hasName_)
    unlink(part_.c_str());
}

void Draft::publish() {
  if (struct stat former = {}; stat(target_.c_str(), &former) == 0)
    fchmod(file_.descriptor(), former.st_mode & ALLPERMS);
  file_.sync();
  // A link cannot replace a file, so it takes a rename too.
  const std::string nameless = fmt::format("/proc/self/fd/{}", file_.descriptor());
  if (!hasName_ &&
      linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, part_.c_str(), AT_SYMLINK_FOLLOW) != 0)
    failToWrite(target_);
  hasName_ = true;
  if (std::rename(part_.c_str(), target_.c_str()) != 0)
    failToWrite(target_);
  hasName_ = false;
}

Draft draftOutput(const fs::path& path, const OutputKind& kind) {
  checkOutput(path, kind);
  const fs::path target = resolved(path);
  return {target.parent_path(), target};
}

void writeOutput(const fs::path& path, const OutputKind& kind, std::string_view bytes) {
  if (kind.isText && isStream(path)) {
    openStream(path).write(std::as_bytes(std::span(bytes)));
    return;
  }
  Draft draft = draftOutput(path, kind);
  draft.file().write(std::as_bytes(std::span(bytes)));
  draft.publish();
}

void checkEmptyFolder(const fs::path& path) {
  const fs::path folder = resolved(path);
  const fs::path nearest = nearestExisting(folder);
  std::error_code unknown;
  if (!fs::is_directory(nearest, unknown))
    refuse("'{}' is in use as a file; name a new or an empty folder", nearest.c_str());
  checkWritable(path, nearest);
  if (nearest != folder)
    return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    // A new file system is empty but for this folder.
    if (entry.path().filename() != "lost+found")
      refuse("'{}' is in use; name a new or an empty folder", path.c_str());
  }
}

FolderDraft::FolderDraft(const fs::path& path) : path_(resolved(path)) { checkEmptyFolder(path); }

// The files go into the folder, which keeps its owner and its permissions, and may be a mount
// point.
File& FolderDraft::add(const std::string& name) {
  return drafts_.emplace_back(nearestExisting(path_), path_ / name).file();
}

void FolderDraft::publish() {
  // All slow work is done before the first file gets its name.
  for (Draft& draft : drafts_)
    draft.file().sync();
  for (const Draft& draft : drafts_) {
    std::error_code error;
    if (fs::exists(draft.target(), error))
      refuse("'{}' has appeared meanwhile; name a new or an empty folder", draft.target().c_str());
    if (fs::create_directories(draft.target().parent_path(), error); error)
      throw Error(fmt::format("cannot make '{}': {}", path_.c_str(), error.message()));
  }
  for (Draft& draft : drafts_)
    draft.publish();
  File::openFolder(path_).sync();
}

} // namespace ingot
