// Every data file is opened here. Its kind is told from its content, after gzip or zstd is removed.
// The file's name decides only where the content cannot: see docs/data.md.
#pragma once

#include "runtime/base/text_reader.h"
#include "training/data/unpacker.h"

#include <ingot/token_file.h>

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// The first bytes of a file, decompressed, from which its kind is told.
struct FileStart {
  explicit FileStart(const std::filesystem::path& path);

  bool isParquet() const;

  /// In lower case, and without .gz or .zst.
  std::string extension;
  std::string bytes;
  bool isCompressed = false;
};

struct DataFile {
  /// Throws an InputError for a file that is unreadable, empty or of no kind that is read.
  explicit DataFile(std::filesystem::path given);

  std::filesystem::path path;
  DataKind kind = DataKind::text;
  bool holdsDocuments = false;
  /// Records that are not in JSON.
  bool isParquet = false;
  /// Text whose bytes are its UTF-8 as they lie in the file.
  bool isPlain = false;
};

/// The files of a language model, with folders listed. Throws an InputError for tensors among them.
std::vector<DataFile> openDataFiles(const Files& files);
/// Throws an InputError if some files hold documents and others do not.
bool areDocuments(std::span<const DataFile> files);

/// For messages: "'a.txt'", "'a.txt' + 'b.txt'" or "'a.txt' + 9 more files".
std::string nameOf(std::span<const std::filesystem::path> files);
std::string nameOf(std::span<const DataFile> files);

/// A file's text as UTF-8, a part at a time. Throws an InputError where it stops being text.
class DataText {
public:
  explicit DataText(const std::filesystem::path& path);
  DataText(const DataText&) = delete;
  DataText& operator=(const DataText&) = delete;

  /// Whole characters, which last until the next call. Empty at the end.
  std::string_view next();
  double progress() const { return bytes_.progress(); }
  bool isPlain() const { return !bytes_.isCompressed() && !text_.hasMark(); }
  const std::shared_ptr<const WatchedFile>& file() const { return bytes_.file(); }

private:
  std::filesystem::path path_;
  Unpacker bytes_;
  TextReader text_;
};

} // namespace ingot
