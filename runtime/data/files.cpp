#include "runtime/data/files.h"

#include "runtime/data/shard.h"
#include "runtime/refuse.h"

#include <ingot/token_file.h>

#include <algorithm>
#include <optional>

namespace ingot {

namespace {

namespace fs = std::filesystem;

std::optional<FileKind> kindByName(const fs::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  if (extension == ".bin")
    return FileKind::tokens;
  if (extension == ".jsonl" || extension == ".ndjson")
    return FileKind::jsonLines;
  return extension == ".txt" ? std::optional(FileKind::text) : std::nullopt;
}

/// Whether a path has `word` between marks such as '_' and '/'.
bool hasWord(const fs::path& path, std::string_view word) {
  std::string words = " " + path.string() + " ";
  std::ranges::replace_if(words, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  return words.find(fmt::format(" {} ", word)) != std::string::npos;
}

/// Tools leave a corpus's sources and its validation shards beside those that are to be trained on.
void checkBelongTogether(const fs::path& folder, std::span<const fs::path> files) {
  const auto named = [&](std::string_view word) {
    return std::ranges::find_if(files, [&](const fs::path& file) {
      return hasWord(file.lexically_relative(folder), word);
    });
  };
  for (const fs::path& file : files) {
    if (kindByName(file) != kindByName(files.front()))
      refuse("the folder '{}' holds data of two kinds, '{}' and '{}'; name the files to read",
             folder.c_str(), files.front().c_str(), file.c_str());
  }
  for (const char* word : {"val", "valid", "validation", "test"}) {
    if (named("train") != files.end() && named(word) != files.end() &&
        named(word) != named("train"))
      refuse("the folder '{}' holds both '{}' and '{}', which seems meant to be held out; name the "
             "files to read",
             folder.c_str(), named("train")->c_str(), named(word)->c_str());
  }
}

std::vector<fs::path> listFolder(const fs::path& folder) {
  std::vector<fs::path> files;
  try {
    for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
      if (entry->path().filename().native().starts_with('.'))
        entry.disable_recursion_pending();
      else if (kindByName(entry->path()) && !entry->is_directory())
        files.push_back(entry->path());
    }
  } catch (const fs::filesystem_error& error) {
    refuse("cannot list the folder '{}': {}", folder.c_str(), error.code().message());
  }
  if (files.empty())
    refuse("the folder '{}' holds no .txt, .jsonl or .bin file; name the files to read",
           folder.c_str());
  std::ranges::sort(files);
  checkBelongTogether(folder, files);
  return files;
}

bool hasDocuments(const fs::path& path) {
  const FileKind kind = kindOf(path);
  return kind == FileKind::tokens ? Shard::ofTokenFile(path).documents() > 0
                                  : kind == FileKind::jsonLines;
}

} // namespace

FileKind kindOf(const fs::path& path) {
  const File file = File::openToRead(path);
  if (file.size() == 0)
    refuse("'{}' is empty; give a file with text in it", path.c_str());
  std::array<char, kTokenFileMagic.size()> start = {};
  if (file.size() >= start.size())
    file.read(0, std::as_writable_bytes(std::span(start)));
  return start == kTokenFileMagic ? FileKind::tokens : kindByName(path).value_or(FileKind::text);
}

std::string nameOf(std::span<const fs::path> files) {
  if (files.size() > 3)
    return fmt::format("'{}' + {} more files", files.front().c_str(), files.size() - 1);
  std::string name;
  for (const fs::path& file : files)
    name += fmt::format("{}'{}'", name.empty() ? "" : " + ", file.c_str());
  return name;
}

bool areDocuments(std::span<const fs::path> files) {
  const bool first = hasDocuments(files.front());
  for (const fs::path& file : files.subspan(1)) {
    if (hasDocuments(file) != first)
      refuse("'{}' holds documents and '{}' running text, which do not mix; give one kind",
             (first ? files.front() : file).c_str(), (first ? file : files.front()).c_str());
  }
  return first;
}

std::vector<fs::path> listDataFiles(const Files& files) {
  if (files.paths.empty())
    refuse("text data needs at least one file");
  std::vector<fs::path> listed;
  for (const fs::path& path : files.paths) {
    if (std::error_code unreadable; fs::is_directory(path, unreadable))
      std::ranges::move(listFolder(path), std::back_inserter(listed));
    else
      listed.push_back(path);
  }
  return listed;
}

bool holdsDocuments(const Files& files) { return areDocuments(listDataFiles(files)); }

} // namespace ingot
