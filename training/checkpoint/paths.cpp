#include "training/checkpoint/paths.h"

#include "runtime/base/file.h"
#include "runtime/base/refuse.h"
#include "training/checkpoint/manifest.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <functional>

namespace ingot::checkpoint {

namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStepPrefix = "step-";
/// The suffix of a checkpoint that is half written or half removed.
constexpr std::string_view kPart = ".part";
/// The suffix of a whole checkpoint that another is about to replace.
constexpr std::string_view kReplaced = ".replaced";
constexpr std::string_view kDamaged = ".damaged";

Path partFor(const Path& path) { return fmt::format("{}.{}{}", path.c_str(), gettid(), kPart); }

bool isThere(const Path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

void renameFolder(const Path& from, const Path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0)
    throw Error(
        fmt::format("cannot rename '{}' to '{}': {}", from.c_str(), to.c_str(), lastSystemError()));
}

void removeFolder(const Path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (error)
    throw Error(fmt::format("cannot remove '{}': {}", path.c_str(), error.message()));
}

bool isCheckpointFile(const Path& path) {
  // Compares with the file name of the first of two ranks, ignoring the digits.
  const auto withoutDigits = [](std::string name) {
    std::ranges::replace_if(name, [](char c) { return c >= '0' && c <= '9'; }, '0');
    return name;
  };
  const std::string name = withoutDigits(path.filename());
  for (const bool holdsWeights : {true, false}) {
    if (name == fileName(holdsWeights, 0, 1) || name == withoutDigits(fileName(holdsWeights, 0, 2)))
      return true;
  }
  return name == kManifestName;
}

void checkReplaceable(const Path& target) {
  std::error_code ignored;
  if (!fs::is_directory(target, ignored))
    refuse("cannot save to '{}': it is a file, and a checkpoint is a folder", target.c_str());
  for (const Path& entry : entriesOf(target)) {
    if (!isCheckpointFile(entry) || !isThere(target / kManifestName))
      refuse("cannot save to '{}': that would remove '{}', which is no part of a checkpoint; name "
             "a new folder",
             target.c_str(), entry.filename().c_str());
  }
}

/// The moment in a name such as "step-00000100.damaged".
std::optional<Moment> momentBeforeSuffix(const Path& path) {
  const std::string name = path.filename();
  return momentOf(name.substr(0, name.find('.')));
}

} // namespace

std::string nameOf(Moment moment) {
  return fmt::format("{}{:08}{}", kStepPrefix, moment.step,
                     moment.done > 0 ? fmt::format("+{}", moment.done) : "");
}

std::optional<Moment> momentOf(const std::string& name) {
  if (!name.starts_with(kStepPrefix))
    return std::nullopt;
  Moment moment;
  const char* end = name.data() + name.size();
  const char* rest = std::from_chars(name.data() + kStepPrefix.size(), end, moment.step).ptr;
  if (rest != end)
    std::from_chars(rest + 1, end, moment.done);
  return nameOf(moment) == name ? std::optional(moment) : std::nullopt;
}

std::string fileName(bool holdsWeights, int rank, int ranks) {
  return fmt::format("{}{}.safetensors", holdsWeights ? "weights" : "training",
                     ranks > 1 ? fmt::format("-{:05}-of-{:05}", rank + 1, ranks) : "");
}

std::vector<Path> entriesOf(const Path& folder) {
  std::vector<Path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error))
    entries.push_back(entry->path());
  if (error)
    refuse("cannot read the folder '{}': {}", folder.c_str(), error.message());
  std::ranges::sort(entries);
  return entries;
}

std::vector<Path> checkpointsIn(const Path& folder) {
  const auto moment = [](const Path& path) { return momentOf(path.filename()); };
  std::vector<Path> checkpoints = entriesOf(folder);
  std::erase_if(checkpoints, std::not_fn(moment));
  std::ranges::sort(checkpoints, std::greater(), moment);
  return checkpoints;
}

Path locate(const Path& path) {
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored))
    refuse("'{}' is a file, and a checkpoint is a folder", path.c_str());
  if (isThere(path / kManifestName))
    return path;
  if (const std::vector<Path> checkpoints = checkpointsIn(path); !checkpoints.empty())
    return checkpoints.front();
  // A checkpoint that has lost its manifest is reported as damaged when the manifest is read.
  if (momentOf(path.filename()) || std::ranges::any_of(entriesOf(path), isCheckpointFile))
    return path;
  refuse("'{}' is neither a checkpoint nor a folder that holds one", path.c_str());
}

Path beginDraft(const Path& target) {
  if (isThere(target))
    checkReplaceable(target);
  const Path draft = partFor(target);
  std::error_code error;
  fs::remove_all(draft, error);
  fs::create_directories(draft, error);
  if (error) {
    const std::string message =
        fmt::format("cannot save to '{}': {}", target.c_str(), error.message());
    if (error.value() == ENOSPC || error.value() == EDQUOT)
      throw Error(message);
    throw InputError(message);
  }
  return draft;
}

void publish(const Path& draft, const Path& target) {
  File::openFolder(draft).sync();
  Path former = draft;
  if (!isThere(target)) {
    renameFolder(draft, target);
  } else if (renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) != 0) {
    // Network file systems cannot exchange two names. `recover` repairs a crash between these two
    // renames.
    former = target.native() + std::string(kReplaced);
    removeFolder(former);
    renameFolder(target, former);
    renameFolder(draft, target);
  }
  File::openFolder(target.parent_path()).sync();
  removeFolder(former);
}

bool holdsOnlyItsOwn(const Path& checkpoint) {
  std::error_code ignored;
  return fs::is_directory(checkpoint, ignored) &&
         std::ranges::all_of(entriesOf(checkpoint), isCheckpointFile);
}

void discard(const Path& checkpoint) {
  const Path part = partFor(checkpoint);
  renameFolder(checkpoint, part);
  removeFolder(part);
}

Path setAsideAsDamaged(const Path& checkpoint) {
  Path aside = checkpoint.native() + std::string(kDamaged);
  for (int count = 2; isThere(aside); ++count)
    aside = fmt::format("{}.{}{}", checkpoint.c_str(), count, kDamaged);
  renameFolder(checkpoint, aside);
  return aside;
}

bool isSetAside(const Path& path) {
  return momentBeforeSuffix(path) && path.extension() == kDamaged;
}

void recover(const Path& folder) {
  for (const Path& entry : entriesOf(folder)) {
    const std::optional<Moment> moment = momentBeforeSuffix(entry);
    if (!moment)
      continue;
    if (entry.extension() == kReplaced && !isThere(folder / nameOf(*moment)))
      renameFolder(entry, folder / nameOf(*moment));
    else if (entry.extension() == kReplaced || entry.extension() == kPart)
      removeFolder(entry);
  }
}

} // namespace ingot::checkpoint
