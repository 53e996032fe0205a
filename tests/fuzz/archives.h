// Changes the JSON in a .pt2 archive by a script of bytes. Changing its bytes would mostly break
// the syntax, or the zip file's checksums.
#pragma once

#include "tests/support/zip_entries.h"

#include <nlohmann/json.hpp>

#include <string_view>
#include <vector>

namespace ingot::test {

class ArchiveEditor {
public:
  /// `name` is that of a fixture, and `parts` are its entries that a script may change.
  ArchiveEditor(const std::string& name, const std::vector<std::string>& parts);

  /// Each five bytes of `script` choose a value, and what becomes of it.
  ZipEntries edited(std::string_view script) const;

private:
  ZipEntries entries_;
  /// By entry.
  nlohmann::json parts_;
  std::vector<nlohmann::json::json_pointer> places_;
  /// The places that have each last key, whose values can stand in for each other.
  std::map<std::string, std::vector<size_t>> byKey_;
};

} // namespace ingot::test
