// The paths that options name are checked together, before any work starts.

#include "runtime/base/output.h"
#include "runtime/base/refuse.h"

#include <ingot/option_table.h>
#include <ingot/pretrained.h>
#include <ingot/replay.h>

#include <array>

namespace ingot {

namespace {

namespace fs = std::filesystem;

struct NamedPath {
  bool isOutput() const { return use >= PathUse::folder; }
  bool isFolder() const { return isOutput() && use < PathUse::log; }

  std::string flag;
  std::string path;
  PathUse use;
};

/// Hidden files and folders do not count, since they are never read as data.
bool liesIn(const fs::path& folder, const fs::path& path) {
  std::error_code unknown;
  return fs::is_directory(folder, unknown) &&
         std::ranges::none_of(fullPath(path).lexically_relative(fullPath(folder)),
                              [](const fs::path& name) { return name.native().starts_with('.'); });
}

void checkKind(const NamedPath& output) {
  // In the order of PathUse.
  constexpr std::array kFiles = {kLogOutput, kProgramOutput, kReportOutput, kTokenFileOutput,
                                 kTraceOutput};
  if (!output.isFolder())
    checkOutput(output.path,
                kFiles.at(static_cast<size_t>(output.use) - static_cast<size_t>(PathUse::log)));
  else if (output.use == PathUse::emptyFolder)
    checkEmptyFolder(output.path);
  else if (output.use == PathUse::replay)
    Replay::checkFolder(output.path);
  else if (output.use == PathUse::runFolder && isPretrainedFolder(output.path))
    refuse("{} '{}' is a Hugging Face folder, whose own weights would pass for the run's; name "
           "another folder",
           output.flag, output.path);
}

void checkBeside(const NamedPath& output, std::span<const NamedPath> all) {
  const std::string& path = output.path;
  std::error_code unknown;
  bool awaitsItsFolder = false;
  for (const NamedPath& other : all) {
    if (&other == &output || isStream(path))
      continue;
    const bool mayShare = other.isOutput() ? output.isFolder() && other.isFolder()
                                           : !fs::is_regular_file(path, unknown);
    if (!mayShare && isSameFile(other.path, path))
      refuse("{} '{}' would overwrite what {} names", output.flag, path, other.flag);
    if (other.use == PathUse::data && liesIn(other.path, path))
      refuse("{} '{}' lies in the folder of {}, and would pass for data at the next start; name a "
             "place outside it",
             output.flag, path, other.flag);
    awaitsItsFolder |= other.isFolder() && !fs::exists(other.path, unknown) &&
                       isSameFile(other.path, folderOf(path));
  }
  if (path == "~" || path.starts_with("~/"))
    refuse("{} '{}': only a shell expands ~; give the whole path", output.flag, path);
  // A module's state dict may be one file, which its writer checks.
  if (output.use == PathUse::emptyFolder && path.ends_with(".safetensors"))
    return;
  if (output.isFolder() && fs::is_regular_file(path, unknown))
    refuse("{} '{}' is a file, and a folder is needed", output.flag, path);
  if (!awaitsItsFolder)
    checkKind(output);
}

} // namespace

void OptionTable::checkOutputs() const {
  std::vector<NamedPath> paths;
  for (const Option& option : *this) {
    if (option.value.use == PathUse::none)
      continue;
    for (const std::string& path : option.value.print())
      paths.push_back({option.name, path, option.value.use});
  }
  for (const NamedPath& path : paths) {
    if (path.isOutput())
      checkBeside(path, paths);
  }
}

} // namespace ingot
