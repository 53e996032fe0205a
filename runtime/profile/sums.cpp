#include "runtime/profile/sums.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

namespace ingot {

namespace {

using Rows = std::vector<const ProfileRow*>;

std::vector<std::string_view> segmentsOf(std::string_view path) {
  std::vector<std::string_view> segments;
  for (size_t start = 0; start < path.size(); start += segments.back().size() + 1)
    segments.push_back(path.substr(start, path.find('/', start) - start));
  return segments;
}

/// "block/0/mlp/up" and "block/1/mlp/up" give "block/*/mlp/up"; with "block/1/norm", "block/*/*".
std::string commonPath(std::string_view first, std::string_view second) {
  std::vector<std::string_view> common = segmentsOf(first);
  std::vector<std::string_view> other = segmentsOf(second);
  if (common.size() != other.size()) {
    common.resize(std::max<size_t>(std::min(common.size(), other.size()), 1));
    other.resize(common.size());
    common.back() = "*";
  }
  for (size_t i = 0; i < common.size(); ++i)
    common[i] = common[i] == other[i] ? common[i] : "*";
  return fmt::to_string(fmt::join(common, "/"));
}

/// "block/0/norm1" gives "block/norm1".
std::string withoutNumbers(std::string_view path) {
  std::vector<std::string_view> segments = segmentsOf(path);
  std::erase_if(segments, [](std::string_view segment) {
    return segment.find_first_not_of("0123456789") == std::string_view::npos;
  });
  return fmt::to_string(fmt::join(segments, "/"));
}

std::map<std::string, Rows> groupBy(const Profile& profile,
                                    const std::function<std::string(const ProfileRow&)>& key) {
  std::map<std::string, Rows> groups;
  for (const ProfileRow& row : profile.calls) {
    if (row.cost.calls > 0)
      groups[key(row)].push_back(&row);
  }
  return groups;
}

ProfileRow sumOf(const Rows& rows) {
  ProfileRow sum =
      *std::ranges::max(rows, {}, [](const ProfileRow* row) { return row->cost.milliseconds; });
  sum.cost = {};
  for (const ProfileRow* row : rows) {
    sum.cost += row->cost;
    sum.layer = commonPath(sum.layer, row->layer);
  }
  return sum;
}

template <class Row> void sortByTime(std::vector<Row>& rows) {
  std::ranges::sort(rows, std::greater(), [](const Row& row) { return row.cost.milliseconds; });
}

std::vector<LayerProfile> layersOf(const Profile& profile) {
  // Layers are equal if they compute the same shapes.
  std::map<std::pair<std::string, std::set<std::string_view>>, Rows> equals;
  for (const auto& [path, rows] : groupBy(profile, &ProfileRow::layer)) {
    std::set<std::string_view> shapes;
    for (const ProfileRow* row : rows)
      shapes.insert(row->shape);
    Rows& all = equals[{withoutNumbers(path), shapes}];
    all.insert(all.end(), rows.begin(), rows.end());
  }
  std::vector<LayerProfile> layers;
  for (const auto& [likeness, rows] : equals) {
    const ProfileRow sum = sumOf(rows);
    layers.push_back({sum.layer, sum.file, sum.line, sum.cost});
    for (const ProfileRow* row : rows)
      layers.back().milliseconds.at(static_cast<size_t>(row->part)) += row->cost.milliseconds;
  }
  return layers;
}

} // namespace

std::string_view toString(StepPart part) {
  constexpr std::array kNames = {"forward", "backward", "update", "transfer"};
  return kNames.at(static_cast<size_t>(part));
}

ProfileCost& ProfileCost::operator+=(const ProfileCost& other) {
  calls += other.calls;
  launches += other.launches;
  milliseconds += other.milliseconds;
  idleMilliseconds += other.idleMilliseconds;
  flops += other.flops;
  bytes += other.bytes;
  return *this;
}

void addSums(Profile& profile) {
  const auto kindOf = [](const ProfileRow& row) {
    return fmt::format("{} {}", toString(row.part), row.kind);
  };
  const auto kernelOf = [&](const ProfileRow& row) {
    return fmt::format("{} {} {}", kindOf(row), row.kernel, row.shape);
  };
  for (const auto& [kind, rows] : groupBy(profile, kindOf)) {
    const ProfileRow sum = sumOf(rows);
    profile.kinds.push_back({.kind = sum.kind, .part = sum.part, .cost = sum.cost});
    profile.total += sum.cost;
  }
  for (const auto& [kernel, rows] : groupBy(profile, kernelOf))
    profile.kernels.push_back(sumOf(rows));
  profile.layers = layersOf(profile);
  sortByTime(profile.kinds);
  sortByTime(profile.kernels);
  sortByTime(profile.layers);
}

} // namespace ingot
