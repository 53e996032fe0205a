// What admission has found on this machine, in the cache's folder. Each entry is a file of text
// that starts with its key, so processes need no lock. A store that cannot be read or written only
// costs time.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace ingot::cuda {

class ChoiceStore {
public:
  /// Throws an InputError for a bad INGOT_CACHE_MIB.
  ChoiceStore();

  std::optional<std::string> find(const std::string& key) const;
  void put(const std::string& key, const std::string& text) const;
  std::filesystem::path fileOf(const std::string& key) const;

private:
  /// Empty if the cache is off.
  std::filesystem::path folder_;
};

} // namespace ingot::cuda
