// The files that a folder stands for.

#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"
#include "training/data/data_file.h"
#include "training/data/formats.h"
#include "training/data/json_records.h"
#include "training/data/token_format.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

namespace ingot {

namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr std::string_view kDataExtensions[] = {".txt", ".jsonl", ".ndjson", ".parquet", ".bin"};
constexpr std::string_view kProseExtensions[] = {"", ".md", ".markdown", ".rst", ".text"};
constexpr std::string_view kTrainingWords[] = {"train", "training"};
constexpr std::string_view kHeldOutWords[] = {"val", "valid", "validation", "test",    "testing",
                                              "dev", "eval",  "evaluation", "heldout", "holdout"};

bool isAmong(std::span<const std::string_view> list, std::string_view item) {
  return std::ranges::find(list, item) != list.end();
}

/// All files that are not hidden, sorted. A folder that links lead to several times counts once.
Paths walk(const fs::path& root) {
  Paths files;
  std::set<fs::path> seen;
  std::deque<fs::path> folders = {root};
  while (!folders.empty()) {
    const fs::path folder = std::move(folders.front());
    folders.pop_front();
    if (!seen.insert(fs::canonical(folder)).second)
      continue;
    const std::set<fs::directory_entry> entries(fs::directory_iterator(folder), {});
    for (const fs::directory_entry& entry : entries) {
      if (entry.path().filename().native().starts_with('.'))
        continue;
      // Links go last, so that a folder has its place under its own name.
      if (!entry.is_directory())
        files.push_back(entry);
      else if (entry.is_symlink())
        folders.push_back(entry);
      else
        folders.push_front(entry);
    }
  }
  std::ranges::sort(files);
  return files;
}

enum class Role : uint8_t {
  data,
  /// Running text, unless the folder holds records or token files, in which case it is their
  /// README.
  prose,
  /// Scripts and settings.
  otherText,
  other,
};

Role roleOf(const fs::path& path) {
  const FileStart start(path);
  // What `gunzip -k` leaves behind.
  if (start.isCompressed && path.has_extension() &&
      fs::is_regular_file(path.parent_path() / path.stem()))
    return Role::other;
  if (isAmong(kDataExtensions, start.extension) || hasTokenHeader(start.bytes) || start.isParquet())
    return Role::data;
  if (start.bytes.empty())
    return Role::other;
  if (const ForeignFormat* format = foreignFormatOf(start.bytes, start.extension)) {
    if (format->advice)
      refuse("'{}' is {}; name the files to read, or {}", path.c_str(), format->name,
             format->advice);
    return Role::other;
  }
  std::string text;
  try {
    text = DataText(path).next();
  } catch (const InputError&) {
    // Reading a .json file gives the reason why it is no data.
    if (start.extension == ".json")
      return Role::data;
    return !start.extension.empty() && isAmong(kProseExtensions, start.extension) ? Role::prose
                                                                                  : Role::other;
  }
  if (firstRecordOf(text) == FirstRecord::usable)
    return Role::data;
  return isAmong(kProseExtensions, start.extension) ? Role::prose : Role::otherText;
}

/// The words of a name, in lower case: "webTest_01.txt" has "web", "test" and "txt".
std::vector<std::string> wordsOf(std::string_view name) {
  std::vector<std::string> words;
  char before = 0;
  const auto isSmall = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const auto isCapital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  for (const char letter : name) {
    if (isSmall(letter) || isCapital(letter)) {
      if (!isCapital(before) && !(isSmall(before) && isSmall(letter)))
        words.emplace_back();
      words.back() += asciiLowerCase({&letter, 1});
    }
    before = letter;
  }
  return words;
}

/// Data sets often have their validation files beside their training files.
void checkNoneIsHeldOut(const fs::path& folder, const Paths& files) {
  const auto has = [&](const fs::path& file, std::span<const std::string_view> list) {
    return std::ranges::any_of(wordsOf(file.lexically_relative(folder).native()),
                               [&](const std::string& word) { return isAmong(list, word); });
  };
  auto trained =
      std::ranges::find_if(files, [&](const fs::path& file) { return has(file, kTrainingWords); });
  const bool isSplit = trained != files.end();
  if (!isSplit)
    trained = std::ranges::find_if_not(
        files, [&](const fs::path& file) { return has(file, kHeldOutWords); });
  if (trained == files.end())
    return;
  for (const fs::path& file : files) {
    // Without a file named for training, "the-turing-test.txt" is just a title.
    const std::string name = file.lexically_relative(folder);
    const std::vector<std::string> stem = wordsOf(name.substr(0, name.find('.')));
    if (file != *trained && has(file, kHeldOutWords) && (isSplit || stem.size() == 1))
      refuse("the folder '{}' holds both '{}' and '{}', which seems meant to be held out; name the "
             "files to read",
             folder.c_str(), trained->c_str(), file.c_str());
  }
}

DataKind commonKind(const fs::path& folder, const Paths& files) {
  const DataKind kind = files.empty() ? DataKind::text : kindOfData(files.front());
  for (const fs::path& file : files) {
    if (kindOfData(file) != kind)
      refuse("the folder '{}' holds data of two kinds, '{}' and '{}'; name the files to read",
             folder.c_str(), files.front().c_str(), file.c_str());
  }
  return kind;
}

uint64_t bytesOf(const Paths& files) {
  uint64_t bytes = 0;
  for (const fs::path& file : files)
    bytes += fs::file_size(file);
  return bytes;
}

Paths listFolder(const fs::path& folder) {
  std::map<Role, Paths> found;
  for (fs::path& file : walk(folder)) {
    // A broken link may lead to data on a disk that is not mounted, and so is refused.
    const Role role = fs::is_other(file) ? Role::other : roleOf(file);
    found[role].push_back(std::move(file));
  }
  Paths& files = found[Role::data];
  if (commonKind(folder, files) == DataKind::text) {
    std::ranges::copy(found[Role::prose], std::back_inserter(files));
    std::ranges::sort(files);
    if (const Paths& others = found[Role::otherText]; bytesOf(others) > bytesOf(files) / 10)
      refuse("much of the text in the folder '{}' would be left out, such as '{}'; name the files "
             "to read",
             folder.c_str(), std::ranges::max(others, {}, [](const fs::path& file) {
                               return fs::file_size(file);
                             }).c_str());
  }
  if (files.empty())
    refuse("the folder '{}' holds no .txt, .md, JSON, Parquet or .bin file; name the files to read",
           folder.c_str());
  checkNoneIsHeldOut(folder, files);
  return files;
}

} // namespace

Paths listDataFiles(const Files& files) {
  if (files.paths.empty())
    refuse("text data needs at least one file");
  Paths listed;
  for (const fs::path& path : files.paths) {
    try {
      if (std::error_code unreadable; fs::is_directory(path, unreadable))
        std::ranges::move(listFolder(path), std::back_inserter(listed));
      else
        listed.push_back(path);
    } catch (const fs::filesystem_error& error) {
      refuse("cannot list '{}': {}", error.path1().empty() ? path.c_str() : error.path1().c_str(),
             error.code().message());
    }
  }
  return listed;
}

} // namespace ingot
