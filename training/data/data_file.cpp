#include "training/data/data_file.h"

#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"
#include "training/data/formats.h"
#include "training/data/json_records.h"
#include "training/data/token_format.h"

#include <algorithm>

namespace ingot {

namespace {

namespace fs = std::filesystem;

constexpr size_t kStartBytes = 1 << 16;

std::string extensionOf(const fs::path& path) {
  const std::string extension = asciiLowerCase(path.extension().native());
  const bool isWrapper = extension == ".gz" || extension == ".zst" || extension == ".zstd";
  return isWrapper ? extensionOf(path.stem()) : extension;
}

/// A safetensors file starts with its header's length, which is far below 4 GiB, and then the
/// header.
bool startsAsSafetensors(std::string_view start) {
  using namespace std::string_view_literals;
  return start.size() > 4 && start.substr(4).starts_with("\0\0\0\0{\""sv);
}

bool holdsRecords(std::string_view text, std::string_view extension) {
  if (extension == ".json" || extension == ".jsonl" || extension == ".ndjson")
    return true;
  // In a file with one of these extensions, JSON that is not a training record is running text.
  const FirstRecord first = firstRecordOf(text);
  return extension == ".txt" || extension == ".md" ? first == FirstRecord::usable
                                                   : first != FirstRecord::none;
}

} // namespace

FileStart::FileStart(const fs::path& path) : extension(extensionOf(path)), bytes(kStartBytes, 0) {
  Unpacker source(path);
  bytes.resize(source.read(bytes));
  isCompressed = source.isCompressed();
}

bool FileStart::isParquet() const {
  return bytes.starts_with("PAR1") && (extension == ".parquet" || !areText(bytes));
}

DataFile::DataFile(fs::path given) : path(std::move(given)) {
  const FileStart start(path);
  if (start.bytes.empty())
    refuse("'{}' is empty; give a file with text in it", path.c_str());
  if (startsAsSafetensors(start.bytes) || start.extension == ".safetensors") {
    if (start.isCompressed)
      refuse("'{}' holds compressed tensors; unpack it first", path.c_str());
    kind = DataKind::tensors;
    return;
  }
  if (start.isParquet()) {
    if (start.isCompressed)
      refuse("'{}' is a Parquet file in gzip or zstd; unpack it first", path.c_str());
    kind = DataKind::records;
    holdsDocuments = isParquet = true;
    return;
  }
  // Bare ids can be any bytes, so Shard, which knows their width, judges the file.
  if (hasTokenHeader(start.bytes) || start.extension == ".bin") {
    const auto header = headerOf<TokenFileHeader>(start.bytes);
    kind = DataKind::tokens;
    holdsDocuments = header.magic == kTokenFileMagic && header.documents > 0;
    return;
  }
  if (const ForeignFormat* format = foreignFormatOf(start.bytes, start.extension))
    refuseFormat(path, *format);
  DataText text(path);
  const std::string_view first = text.next();
  // Checks again after decoding, since a byte-order mark or UTF-16 hides a table's header.
  if (const ForeignFormat* format = foreignFormatOf(first, start.extension))
    refuseFormat(path, *format);
  if (start.extension == ".parquet")
    refuse("'{}' is text, and no Parquet file; fetch it again, or give it another name",
           path.c_str());
  holdsDocuments = holdsRecords(first, start.extension);
  kind = holdsDocuments ? DataKind::records : DataKind::text;
  isPlain = text.isPlain();
}

DataText::DataText(const fs::path& path)
    : path_(path), bytes_(path),
      text_([this](std::span<char> room) { return bytes_.read(room); }, path) {}

std::string_view DataText::next() {
  const int64_t line = text_.line();
  const std::string_view part = text_.next();
  if (areBinary(part))
    refuse("'{}' is binary at or after line {}, or UTF-16 without a byte-order mark; if the file "
           "is text, save it as UTF-8",
           path_.c_str(), line);
  return part;
}

std::vector<DataFile> openDataFiles(const Files& files) {
  std::vector<DataFile> opened;
  for (fs::path& path : listDataFiles(files)) {
    if (opened.emplace_back(std::move(path)).kind == DataKind::tensors)
      refuse("'{}' holds tensors; give text, JSON or a token file", opened.back().path.c_str());
  }
  return opened;
}

bool areDocuments(std::span<const DataFile> files) {
  const DataFile& first = files.front();
  for (const DataFile& file : files) {
    if (file.holdsDocuments != first.holdsDocuments)
      refuse("'{}' holds documents and '{}' running text, which do not mix; give one kind",
             (first.holdsDocuments ? first : file).path.c_str(),
             (first.holdsDocuments ? file : first).path.c_str());
  }
  return first.holdsDocuments;
}

std::string nameOf(std::span<const fs::path> files) {
  if (files.size() > 3)
    return fmt::format("'{}' + {} more files", files.front().c_str(), files.size() - 1);
  std::string name;
  for (const fs::path& file : files)
    name += fmt::format("{}'{}'", name.empty() ? "" : " + ", file.c_str());
  return name;
}

std::string nameOf(std::span<const DataFile> files) {
  std::vector<fs::path> paths(files.size());
  std::ranges::transform(files, paths.begin(), &DataFile::path);
  return nameOf(paths);
}

DataKind kindOfData(const fs::path& file) { return DataFile(file).kind; }

bool holdsDocuments(const Files& files) {
  const std::vector<fs::path> paths = listDataFiles(files);
  return areDocuments(std::vector<DataFile>(paths.begin(), paths.end()));
}

bool isTokenFile(const fs::path& file) {
  const FileStart start(file);
  return hasTokenHeader(start.bytes) || (start.extension == ".bin" && !start.isParquet() &&
                                         !foreignFormatOf(start.bytes, start.extension));
}

} // namespace ingot
