#include "tools/shared/outputs.h"

#include <fmt/core.h>

#include <algorithm>

namespace ingot::cli {

namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code unknown;
  const fs::path full = fs::weakly_canonical(fs::absolute(path), unknown);
  return full.has_filename() ? full : full.parent_path();
}

/// Hidden files and folders do not count, as they do not among the data.
bool liesIn(const fs::path& folder, const fs::path& path) {
  std::error_code unknown;
  return fs::is_directory(folder, unknown) &&
         std::ranges::none_of(resolved(path).lexically_relative(resolved(folder)),
                              [](const fs::path& name) { return name.native().starts_with('.'); });
}

void checkOne(const Flag& flag, std::span<const Flag> outputs,
              std::span<const Argument> arguments) {
  const std::string& path = *flag.output.path;
  std::error_code unknown;
  const auto refuseShared = [&](const std::string& other) {
    throw InputError(fmt::format("{} '{}' would overwrite what {} names", flag.name, path, other));
  };
  bool awaitsItsFolder = false;
  for (const Flag& other : outputs) {
    if (other.name != flag.name && isSameFile(*other.output.path, path) && !isStream(path) &&
        !(flag.output.isFolder && other.output.isFolder))
      refuseShared(other.name);
    awaitsItsFolder |= other.output.isFolder && !fs::exists(*other.output.path, unknown) &&
                       isSameFile(*other.output.path, folderOf(path));
  }
  for (const Argument& argument : arguments) {
    if (argument.flag != flag.name && !isStream(path) && fs::is_regular_file(path, unknown) &&
        isSameFile(argument.value, path))
      refuseShared(argument.flag);
    if (argument.flag.ends_with("-data") && liesIn(argument.value, path) && !isStream(path))
      throw InputError(fmt::format("{} '{}' lies in the folder of {}, and would pass for data at "
                                   "the next start; name a place outside it",
                                   flag.name, path, argument.flag));
  }
  if (path == "~" || path.starts_with("~/"))
    throw InputError(
        fmt::format("{} '{}': only a shell expands ~; give the whole path", flag.name, path));
  if (flag.output.isFolder && fs::is_regular_file(path, unknown))
    throw InputError(fmt::format("{} '{}' is a file, and a folder is needed", flag.name, path));
  if (flag.output.check && !awaitsItsFolder)
    flag.output.check(path);
}

} // namespace

Flag outputFlag(Flag flag, const std::string& path, const OutputKind& kind) {
  flag.output = {&path, [&kind](const fs::path& file) { checkOutput(file, kind); }};
  return flag;
}

void checkOutputs(std::span<const FlagGroup> groups, std::span<const Argument> arguments) {
  std::vector<Flag> outputs;
  for (const FlagGroup& group : groups)
    std::ranges::copy_if(group.flags, std::back_inserter(outputs), [](const Flag& flag) {
      return flag.output.path && !flag.output.path->empty();
    });
  for (const Flag& flag : outputs)
    checkOne(flag, outputs, arguments);
}

bool isSameFile(const fs::path& a, const fs::path& b) {
  std::error_code eitherIsMissing;
  return !a.empty() && !b.empty() &&
         (fs::equivalent(a, b, eitherIsMissing) || resolved(a) == resolved(b));
}

fs::path folderOf(const fs::path& path) { return resolved(path).parent_path(); }

} // namespace ingot::cli
