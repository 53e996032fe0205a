#include <ingot/machine.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

namespace {

using std::filesystem::path;

/// The folders of the process's control group and of those above it, all of whose limits apply.
/// A line of /proc/self/cgroup is "4:memory:/job" in version 1 and "0::/job" in version 2.
std::vector<path> controlGroups() {
  std::vector<path> folders;
  std::ifstream table("/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(table, number, ':') && std::getline(table, controllers, ':') &&
         std::getline(table, group)) {
    folders.push_back(path("/sys/fs/cgroup") / controllers);
    for (const path& part : path(group).relative_path())
      folders.push_back(folders.back() / part);
  }
  return folders;
}

/// The number at `position` in a control file. Nothing if there is no limit: "max" or -1.
std::optional<int64_t> readLimit(const path& file, int position = 0) {
  std::ifstream stream(file);
  int64_t limit = 0;
  for (int i = 0; i <= position; ++i)
    stream >> limit;
  return stream && limit > 0 ? std::optional(limit) : std::nullopt;
}

} // namespace

int availableCores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                                : sysconf(_SC_NPROCESSORS_ONLN);
  const auto limitTo = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period)
      cores = std::min(cores, (*quota + *period - 1) / *period);
  };
  for (const path& group : controlGroups()) {
    limitTo(readLimit(group / "cpu.max"), readLimit(group / "cpu.max", 1));
    limitTo(readLimit(group / "cpu.cfs_quota_us"), readLimit(group / "cpu.cfs_period_us"));
  }
  return static_cast<int>(std::clamp<int64_t>(cores, 1, kMaxThreads));
}

uint64_t availableMemory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const path& group : controlGroups()) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"})
      bytes = std::min(bytes, readLimit(group / file).value_or(bytes));
  }
  return bytes;
}

} // namespace ingot
