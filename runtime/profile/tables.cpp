// A profile as text.

#include <fmt/format.h>
#include <ingot/profile.h>

#include <algorithm>

namespace ingot {

namespace {

using Cells = std::vector<std::string>;

Cells operator+(Cells left, const Cells& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

/// The first `numbers` columns are flush right.
std::string layOut(const std::vector<Cells>& lines, size_t numbers) {
  std::vector<size_t> widths(lines.front().size());
  for (const Cells& line : lines) {
    for (size_t i = 0; i < line.size(); ++i)
      widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const Cells& line : lines) {
    for (size_t i = 0; i < line.size(); ++i)
      text += i < numbers ? fmt::format("  {:>{}}", line[i], widths[i])
                          : fmt::format("  {:<{}}", line[i], widths[i]);
    text.resize(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string percent(double part, double whole) {
  return whole > 0 ? fmt::format("{:.1f}%", 100 * part / whole) : "";
}

std::string time(double milliseconds) { return fmt::format("{:.3f}", milliseconds); }

template <class Row> std::string sourceOf(const Row& row) {
  if (row.file.empty())
    return "";
  return fmt::format("{}:{}", std::filesystem::path(row.file).filename().string(), row.line);
}

class Tables {
public:
  Tables(const Profile& profile, int rows) : profile_(profile), rows_(rows) {}

  std::string text() const {
    std::string text = summary() + ranks();
    text += table("kind", profile_.kinds, 0, {"part", "kind"}, [](const ProfileRow& row) {
      return Cells{std::string(toString(row.part)), row.kind};
    });
    text += table("kernel", profile_.kernels, 0, {"part", "kernel", "shape", "layer", "source"},
                  [](const ProfileRow& row) {
                    return Cells{std::string(toString(row.part)), row.kernel, row.shape, row.layer,
                                 sourceOf(row)};
                  });
    text += table("layer", profile_.layers, 3, {"forward", "backward", "update", "layer", "source"},
                  [](const LayerProfile& layer) {
                    const auto [forward, backward, update, transfer] = layer.milliseconds;
                    return Cells{time(forward), time(backward), time(update),
                                 layer.path.empty() ? "(none)" : layer.path, sourceOf(layer)};
                  });
    return text;
  }

private:
  const RankProfile& own() const { return profile_.ranks.at(profile_.rank); }

  std::string summary() const {
    const Ceilings& ceilings = profile_.ceilings;
    const bool isOnGpu = profile_.device == "cuda";
    const auto share = [&](double part) {
      return fmt::format("{} ms ({})", time(part), percent(part, own().step));
    };
    const std::string_view arithmetic = ceilings.usesBf16 ? "bf16 dot products" : "multiply-adds";
    const Cells rates = ratesOf(profile_.total, own().step);
    return fmt::format(
        "Profile: the mean of {} step{} on {}\n"
        "  step      {} ms, {:.0f} launches{}\n"
        "  kernels   {}\n"
        "  idle      {}, {}\n"
        "{}"
        "  outside   {}: inputs, reports and the profile itself\n"
        "  ceilings  {:.1f} GFLOP/s and {:.1f} GB/s, {}\n",
        profile_.steps, profile_.steps == 1 ? "" : "s",
        isOnGpu ? "a GPU"
                : fmt::format("{} thread{}", profile_.threads, profile_.threads == 1 ? "" : "s"),
        time(own().step), profile_.total.launches,
        rates[0].empty() ? "" : fmt::format(", {} GFLOP/s ({} of the ceiling)", rates[0], rates[1]),
        share(own().busy), share(own().idle),
        isOnGpu ? "between kernels" : "threads waiting at barriers",
        own().transfers > 0 ? fmt::format("  transfers {}\n", share(own().transfers)) : "",
        share(own().outside), ceilings.gflops, ceilings.gigabytesPerSecond,
        ceilings.dataSheet.empty() ? fmt::format("measured by {} and by a copy", arithmetic)
                                   : "from the data sheet of the " + ceilings.dataSheet);
  }

  std::string ranks() const {
    if (profile_.ranks.size() == 1)
      return "";
    std::vector<Cells> lines = {{"rank", "step ms", "kernels", "idle", "transfers", "outside"}};
    for (const auto& [step, busy, idle, outside, transfers] : profile_.ranks)
      lines.push_back({fmt::to_string(lines.size() - 1), time(step), time(busy), time(idle),
                       time(transfers), time(outside)});
    return fmt::format("\nBy rank; all else is of rank {}\n{}", profile_.rank,
                       layOut(lines, lines.front().size()));
  }

  /// Flops and bytes in a second, each followed by its share of the ceiling.
  Cells ratesOf(const ProfileCost& cost, double milliseconds) const {
    const auto rate = [&](double amount, double ceiling) {
      if (amount <= 0 || milliseconds <= 0)
        return Cells(2);
      const double billions = amount / milliseconds / 1e6;
      return Cells{fmt::format("{:.1f}", billions), percent(billions, ceiling)};
    };
    return rate(cost.flops, profile_.ceilings.gflops) +
           rate(cost.bytes, profile_.ceilings.gigabytesPerSecond);
  }

  Cells cellsOf(const ProfileCost& cost) const {
    return Cells{time(cost.milliseconds), percent(cost.milliseconds, own().step),
                 time(cost.idleMilliseconds), fmt::format("{:g}", cost.calls)} +
           ratesOf(cost, cost.milliseconds);
  }

  /// The cost, and then the columns of `describe`, of which the first few are `numbers`.
  template <class Row, class Describe>
  std::string table(std::string_view title, const std::vector<Row>& rows, size_t numbers,
                    const Cells& heads, const Describe& describe) const {
    const Cells costHeads = {"ms", "step", "idle", "calls", "GFLOP/s", "peak", "GB/s", "peak"};
    std::vector<Cells> lines = {costHeads + heads};
    const size_t shown = rows_ > 0 ? std::min<size_t>(rows_, rows.size()) : rows.size();
    double rest = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (i < shown)
        lines.push_back(cellsOf(rows[i].cost) + describe(rows[i]));
      else
        rest += rows[i].cost.milliseconds;
    }
    std::string text = fmt::format("\nBy {}\n{}", title, layOut(lines, costHeads.size() + numbers));
    if (shown < rows.size())
      text += fmt::format("  and {} more: {} ms ({})\n", rows.size() - shown, time(rest),
                          percent(rest, own().step));
    return text;
  }

  const Profile& profile_;
  int rows_;
};

} // namespace

std::string toString(const Profile& profile, int rows) {
  return profile.steps == 0 ? "Profile: no step has run\n" : Tables(profile, rows).text();
}

} // namespace ingot
