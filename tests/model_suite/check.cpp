// Imports the suite's models, takes a step of each, and compares it with PyTorch's. Fails if one
// is wrong, or if more than a tenth of those that export are refused.

#include "tests/model_suite/verdict.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

namespace {

using namespace ingot;
using namespace ingot::test;
namespace fs = std::filesystem;

constexpr std::array kOutcomeNames = {"passed", "refused", "WRONG", "FAILED", "not exported"};
constexpr unsigned kSecondsForOne = 120;

struct Options {
  std::vector<std::string> models;
  std::vector<std::string> parts = {"seen", "unseen"};
  std::vector<std::string> forms = {"plain", "decomposed"};
  std::vector<std::string> precisions = {"f32", "bf16"};
  bool importsOnly = false;
  bool isVerbose = false;
  bool isInProcess = false;
};

/// As bench/locations.py has it.
fs::path suiteFolder() {
  const char* caches = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  return (caches && *caches ? fs::path(caches) : fs::path(home ? home : "") / ".cache") /
         "ingot-dev/model-suite";
}

std::vector<fs::path> chosenFolders(const Options& options) {
  std::vector<fs::path> folders;
  for (const std::string& part : options.parts) {
    std::error_code missing;
    for (const auto& entry : fs::directory_iterator(suiteFolder() / part, missing)) {
      const fs::path& folder = entry.path();
      const auto matches = [&](const std::string& pattern) {
        return fnmatch(pattern.c_str(), folder.filename().c_str(), 0) == 0;
      };
      if (options.models.empty() || std::ranges::any_of(options.models, matches))
        folders.push_back(folder);
    }
  }
  std::ranges::sort(folders);
  return folders;
}

Outcome report(const Trial& trial, Verdict verdict) {
  if (!trial.isVerbose) {
    std::ranges::replace(verdict.text, '\n', ' ');
    verdict.text = verdict.text.substr(0, 400);
  }
  fmt::print("{:12} {:26} {:10} {:4} {}\n", kOutcomeNames[static_cast<int>(verdict.outcome)],
             trial.folder.filename().string(), trial.form,
             trial.precision ? toString(*trial.precision) : "", verdict.text);
  std::fflush(stdout);
  return verdict.outcome;
}

Outcome run(const Trial& trial) {
  try {
    return report(trial, judge(trial));
  } catch (const std::exception& error) {
    return report(trial, {Outcome::failed, error.what()});
  }
}

/// A crash or a hang then costs one line.
Outcome runInChild(const Trial& trial) {
  constexpr int kFirstStatus = 100;
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSecondsForOne);
    _exit(kFirstStatus + static_cast<int>(run(trial)));
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0)
    return report(trial, {Outcome::failed, std::strerror(errno)});
  if (WIFSIGNALED(status))
    return report(trial, {Outcome::failed, strsignal(WTERMSIG(status))});
  const int outcome = WEXITSTATUS(status) - kFirstStatus;
  if (outcome < 0 || outcome >= std::ssize(kOutcomeNames))
    return report(trial, {Outcome::failed, fmt::format("exit status {}", WEXITSTATUS(status))});
  return static_cast<Outcome>(outcome);
}

bool check(const Options& options) {
  const std::vector<fs::path> folders = chosenFolders(options);
  if (folders.empty()) {
    fmt::print(stderr, "{} has no such model; `tests/model_suite/run prepare.py` fills it\n",
               suiteFolder().string());
    return false;
  }
  std::vector<std::optional<DType>> precisions;
  precisions.reserve(options.precisions.size());
  for (const std::string& name : options.precisions)
    precisions.emplace_back(name == "f32" ? f32 : bf16);
  if (options.importsOnly)
    precisions = {std::nullopt};

  bool isGood = true;
  for (const std::string& form : options.forms)
    for (const std::optional<DType> precision : precisions) {
      std::map<Outcome, int> counts;
      for (const fs::path& folder : folders) {
        const Trial trial = {folder, form, precision, options.isVerbose};
        ++counts[options.isInProcess ? run(trial) : runInChild(trial)];
      }
      fmt::print("== {} {}:", form, precision ? toString(*precision) : "imports");
      for (const auto& [outcome, count] : counts)
        fmt::print(" {} {};", count, kOutcomeNames[static_cast<int>(outcome)]);
      fmt::print("\n");
      std::fflush(stdout);
      isGood &= counts[Outcome::wrong] + counts[Outcome::failed] == 0 &&
                9 * counts[Outcome::refused] <= counts[Outcome::passed];
    }
  return isGood;
}

} // namespace

int main(int argc, char** argv) {
  Options options;
  CLI::App app("Compares a step of the suite's imported models with PyTorch's.");
  app.add_option("models", options.models, "names or patterns, such as 'timm-*'; default: all");
  app.add_option("--part", options.parts)->check(CLI::IsMember(std::vector(options.parts)));
  app.add_option("--form", options.forms)->check(CLI::IsMember(std::vector(options.forms)));
  app.add_option("--precision", options.precisions)
      ->check(CLI::IsMember(std::vector(options.precisions)));
  app.add_flag("--import-only", options.importsOnly, "compiles nothing");
  app.add_flag("--verbose", options.isVerbose, "whole messages, and every tensor that is wrong");
  app.add_flag("--in-process", options.isInProcess, "starts no process, for a debugger");
  CLI11_PARSE(app, argc, argv);
  return check(options) ? 0 : 1;
}
