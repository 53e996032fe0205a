// All that keeps an archive from being imported, gathered so that one message can list it.
#pragma once

#include <ingot/tensor.h>

#include <filesystem>
#include <map>
#include <set>

namespace ingot::importer {

class Refusals {
public:
  /// An op that has no row.
  void addOp(const std::string& target, Here here);
  /// A use of an op that its row refuses.
  void addFailure(std::string_view message, Here here);

  bool isEmpty() const { return linesOfOps_.empty() && failures_.empty(); }
  /// Throws an InputError unless there are none.
  void report(const std::filesystem::path& archive) const;

private:
  std::map<std::string, std::set<std::string>> linesOfOps_;
  std::vector<std::string> failures_;
};

} // namespace ingot::importer
