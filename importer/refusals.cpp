#include "importer/refusals.h"

#include "runtime/base/refuse.h"

#include <algorithm>

namespace ingot::importer {

namespace {

constexpr size_t kMostFailures = 100;

std::string placeOf(Here here) { return fmt::format("{}:{}", here.file_name(), here.line()); }

} // namespace

void Refusals::addOp(const std::string& target, Here here) {
  linesOfOps_[target].insert(placeOf(here));
}

void Refusals::addFailure(std::string_view message, Here here) {
  const std::string place = placeOf(here) + ": error: ";
  const std::string line = fmt::format("{}{}", message.starts_with(place) ? "" : place,
                                       message.substr(0, message.find('\n')));
  if (failures_.size() < kMostFailures && std::ranges::find(failures_, line) == failures_.end())
    failures_.push_back(line);
}

void Refusals::report(const std::filesystem::path& archive) const {
  if (isEmpty())
    return;
  std::string lines;
  for (const auto& [target, places] : linesOfOps_)
    for (const std::string& place : places)
      lines += fmt::format("\n{}: error: {} is not supported", place, target);
  for (const std::string& failure : failures_)
    lines += "\n" + failure;
  refuse("{} cannot be imported:{}{}", archive.filename().string(), lines,
         linesOfOps_.empty() ? ""
                             : "\nThe exported program's run_decompositions() replaces many ops by "
                               "simpler ones; save its result, or change those lines.");
}

} // namespace ingot::importer
