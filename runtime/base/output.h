// The one way in which Ingot writes to a path that a user names. An output replaces only a file of
// its own kind, and appears whole or not at all.
#pragma once

#include "runtime/base/file.h"

#include <filesystem>
#include <list>
#include <string>
#include <string_view>

namespace ingot {

struct OutputKind {
  /// For messages: "program".
  std::string_view name;
  /// What every such file has at `offset`.
  std::string_view signature;
  uint64_t offset = 0;
  /// The output is written from start to end, so a pipe or a terminal can take it too.
  bool isText = false;
};

inline constexpr OutputKind kProgramOutput = {"program", "INGT", 4};
inline constexpr OutputKind kTokenFileOutput = {"token file", "\x89INGOTOK"};
inline constexpr OutputKind kLogOutput = {"training log", R"({"step":)", 0, true};
inline constexpr OutputKind kTraceOutput = {"trace", R"({"traceEvents":)", 0, true};
inline constexpr OutputKind kLayerGraphOutput = {"graph of layers", "digraph layers {", 0, true};
inline constexpr OutputKind kReportOutput = {
    "report",
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta name=viewport content='width=device-width'>\n<link rel=icon href='data:,'>\n",
    0, true};

/// Throws an InputError unless `path` can be written, and is new, empty or of this kind.
void checkOutput(const std::filesystem::path& path, const OutputKind& kind);

/// Absolute and without links, as far as the path exists.
std::filesystem::path fullPath(const std::filesystem::path& path);
inline std::filesystem::path folderOf(const std::filesystem::path& path) {
  return fullPath(path).parent_path();
}
/// Neither need exist. An empty name is no file.
bool isSameFile(const std::filesystem::path& a, const std::filesystem::path& b);

/// Whether the path is a pipe, a device, or the file behind standard output or error. Such a target
/// is shared with other writers, so it is only ever added to.
bool isStream(const std::filesystem::path& path);
File openStream(const std::filesystem::path& path);

/// A file that takes its name only in `publish`. Until then it has none, so that nothing stays
/// however the process ends. A file system that cannot do that gives it a name that ends in
/// ".part".
class Draft {
public:
  /// `folder` is on the file system that it will be published in.
  Draft(const std::filesystem::path& folder, const std::filesystem::path& target);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  const std::filesystem::path& target() const { return target_; }
  File& file() { return file_; }
  /// Takes the place and the permissions of any file at the target.
  void publish();

private:
  File create();

  std::filesystem::path target_;
  std::filesystem::path part_;
  bool hasName_ = false;
  File file_;
};

/// A draft for a path that passes `checkOutput`. It replaces what a link there points to.
Draft draftOutput(const std::filesystem::path& path, const OutputKind& kind);
void writeOutput(const std::filesystem::path& path, const OutputKind& kind, std::string_view bytes);

/// Throws an InputError unless `path` is an empty folder that can be written, or can become one.
void checkEmptyFolder(const std::filesystem::path& path);

/// The files of such a folder, which appear together, in the order that they were added in.
class FolderDraft {
public:
  explicit FolderDraft(const std::filesystem::path& path);

  File& add(const std::string& name);
  void publish();

private:
  std::filesystem::path path_;
  std::list<Draft> drafts_;
};

} // namespace ingot
