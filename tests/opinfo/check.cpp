// Holds the importer's ops against PyTorch on its own OpInfo samples. Fails if a sample is wrong,
// or refused for a reason that expectations.h lacks, or if no sample reaches an importable op.

#include "tests/opinfo/expectations.h"
#include "tests/opinfo/verdict.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fnmatch.h>
#include <ingot/import.h>

#include <fstream>
#include <regex>
#include <set>

namespace {

using namespace ingot;
using namespace ingot::test;
using Outcome = Verdict::Outcome;
namespace fs = std::filesystem;

struct Options {
  std::vector<std::string> entries;
  std::string page;
  int compiles = 1;
  bool isVerbose = false;
};

bool matches(const std::string& text, const std::string& pattern) {
  static std::map<std::string, std::regex> compiled;
  return std::regex_search(text, compiled.try_emplace(pattern, pattern).first->second);
}

class Tally {
public:
  explicit Tally(const Options& options) : options_(options) {}

  void addEntry(const fs::path& folder) {
    const Entry entry(folder);
    name_ = folder.filename();
    shown_ = 0;
    counts_["not exported by PyTorch"] += entry.notExported;
    std::vector<const Sample*> passed;
    for (const Sample& sample : entry.samples)
      if (passes(sample))
        passed.push_back(&sample);
    comparedEntries_ += passed.empty() ? 0 : 1;
    // Those with the most elements say the most about a kernel.
    std::ranges::sort(passed, std::greater(), [](const Sample* sample) {
      return std::pair(sample->gradients.size() + sample->results.front().cotangent.size(), sample);
    });
    passed.resize(std::min<size_t>(passed.size(), options_.compiles));
    for (const Sample* sample : passed)
      if (accepts(*sample, {.isCompiled = true}))
        ++counts_["passed, and with compiled kernels too"];
  }

  /// Prints the counts, and says whether all is well.
  bool report() {
    if (options_.entries.empty())
      for (const std::string_view op : importableOps())
        if (!reached_.contains(std::string(op))) {
          fmt::print("no sample has passed with {}\n", op);
          ++counts_["FAULTS"];
        }
    fmt::print("{} ops in {} entries\n", reached_.size(), comparedEntries_);
    for (const auto& [outcome, count] : counts_)
      fmt::print("{:6} {}\n", count, outcome);
    if (options_.isVerbose)
      fmt::print("not mapped: {}\n", fmt::join(unmapped_, " "));
    return !counts_.contains("FAULTS") && !reached_.empty();
  }

private:
  bool passes(const Sample& sample) {
    if (const std::vector<std::string> targets = sample.unmappedTargets(); !targets.empty()) {
      unmapped_.insert(targets.begin(), targets.end());
      ++counts_["have an op that is not mapped"];
      return false;
    }
    if (!accepts(sample, {}) || !accepts(sample, {.isPermuted = true}))
      return false;
    const auto isOne = [](const Numbers& input) { return input.size() == 1; };
    if (std::ranges::any_of(sample.inputs, isOne) && !accepts(sample, {.hasConstants = true}))
      return false;
    const auto isEmpty = [](const Sample::Result& result) { return result.cotangent.empty(); };
    if (sample.compares == "nothing" || std::ranges::all_of(sample.results, isEmpty)) {
      ++counts_["imported, with results that are random, undefined or empty"];
      return false;
    }
    ++counts_["passed"];
    for (std::string& op : sample.ops())
      reached_.insert(std::move(op));
    return true;
  }

  bool accepts(const Sample& sample, const Trial& trial) {
    const Verdict verdict = judge(sample, trial);
    if (verdict.outcome == Outcome::passed)
      return true;
    const std::string line =
        fmt::format("{}{}{}{} => {}", trial.hasConstants ? "constant " : "",
                    trial.isCompiled ? "compiled " : "", trial.isPermuted ? "permuted " : "",
                    sample.label, verdict.text);
    const std::string excuse = excuseFor(verdict, line);
    ++counts_[excuse.empty() ? "FAULTS" : excuse];
    constexpr int kMostShown = 3;
    if (options_.isVerbose || (excuse.empty() && shown_++ < kMostShown))
      fmt::print("{} {} {}\n",
                 !excuse.empty()                     ? "expected"
                 : verdict.outcome == Outcome::wrong ? "WRONG"
                                                     : "REFUSED",
                 name_, line);
    std::fflush(stdout);
    return false;
  }

  std::string excuseFor(const Verdict& verdict, const std::string& line) const {
    const bool isRefusal = verdict.outcome == Outcome::refused;
    using List = std::span<const Expectation>;
    for (const Expectation& known : isRefusal ? List(kRefusals) : List(kDifferences))
      if (matches(name_, fmt::format("^({})$", known.entry)) && matches(line, known.sample))
        return fmt::format("{}: {}", isRefusal ? "refused" : "differ", known.reason);
    return "";
  }

  const Options& options_;
  std::string name_;
  int shown_ = 0;
  int comparedEntries_ = 0;
  std::map<std::string, int> counts_;
  std::set<std::string> reached_;
  std::set<std::string> unmapped_;
};

bool checkSamples(const Options& options) {
  std::error_code missing;
  const std::set<fs::path> folders(fs::directory_iterator(INGOT_OPINFO_FOLDER, missing), {});
  Tally tally(options);
  for (const fs::path& folder : folders) {
    const auto isChosen = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), folder.filename().c_str(), 0) == 0;
    };
    if (fs::exists(folder / "key") &&
        (options.entries.empty() || std::ranges::any_of(options.entries, isChosen)))
      tally.addEntry(folder);
  }
  return tally.report();
}

bool checkPage(const std::string& page) {
  constexpr size_t kWidth = 100;
  std::string list = "```text";
  for (size_t column = kWidth; const std::string_view op : importableOps()) {
    const bool fits = column + 1 + op.size() <= kWidth;
    list += fmt::format("{}{}", fits ? ' ' : '\n', op);
    column = (fits ? column + 1 : 0) + op.size();
  }
  list += "\n```\n";
  std::ifstream file(page);
  if (std::string(std::istreambuf_iterator(file), {}).find(list) != std::string::npos)
    return true;
  fmt::print("{} must have this list:\n{}", page, list);
  return false;
}

} // namespace

int main(int argc, char** argv) {
  Options options;
  CLI::App app("Compares imported ops with PyTorch's, on the samples that `prepare` exports.");
  app.add_option("entries", options.entries, "names or patterns, such as 'own.*'; default: all");
  app.add_option("--compiles", options.compiles, "how many samples of each entry are compiled too");
  app.add_option("--page", options.page, "only checks that this page lists the importable ops");
  app.add_flag("--verbose", options.isVerbose, "every sample that does not pass");
  CLI11_PARSE(app, argc, argv);
  return (options.page.empty() ? checkSamples(options) : checkPage(options.page)) ? 0 : 1;
}
