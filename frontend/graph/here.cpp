#include <ingot/tensor.h>

#include <mutex>
#include <set>
#include <string>

namespace ingot {

Here::Here(std::string_view file, uint32_t line) : line_(line) {
  // Scopes and steps keep their lines for as long as they live, so the names are never freed.
  static std::mutex mutex;
  static std::set<std::string, std::less<>> files;
  const std::scoped_lock lock(mutex);
  file_ = files.emplace(file).first->c_str();
}

} // namespace ingot
