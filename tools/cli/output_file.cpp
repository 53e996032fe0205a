#include "tools/cli/output_file.h"

#include <unistd.h>

#include <fstream>

namespace ingot::cli {

namespace fs = std::filesystem;

bool isWritable(const fs::path& file) {
  std::error_code unknown;
  if (fs::exists(file, unknown))
    return !fs::is_directory(file, unknown) && access(file.c_str(), W_OK) == 0;
  return access((file.parent_path() / ".").c_str(), W_OK) == 0;
}

bool holdsOtherThan(const fs::path& file, std::string_view start) {
  if (!fs::is_regular_file(file) || fs::is_empty(file))
    return false;
  std::string found(start.size(), ' ');
  std::ifstream(file).read(found.data(), std::ssize(found));
  return found != start;
}

bool isSameFile(const fs::path& a, const fs::path& b) {
  return !a.empty() && !b.empty() &&
         fs::weakly_canonical(fs::absolute(a)) == fs::weakly_canonical(fs::absolute(b));
}

} // namespace ingot::cli
