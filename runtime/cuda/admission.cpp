// An entry of the store holds the candidate's name in its first line, and then the report, if any.
// Nothing but a name is ever stored or sent, and it counts only if the library offers it again.

#include "runtime/cuda/admission.h"

#include "runtime/base/warn.h"

#include <fmt/format.h>
#include <ingot/error.h>

#include <algorithm>
#include <sstream>

namespace ingot::cuda {

namespace {

const std::string kPlain = "the plain kernel";
constexpr int kTimedRuns = 10;
/// A report gives the reasons for so many candidates.
constexpr size_t kMostReasons = 3;

const std::string& nameOf(const Trial& trial, const Choice& choice) {
  return choice ? trial.candidates[*choice].name : kPlain;
}

std::string listed(std::span<const std::string> reasons) {
  const size_t shown = std::min(reasons.size(), kMostReasons);
  return fmt::format("{}{}", fmt::join(reasons.first(shown), "; "),
                     shown < reasons.size() ? fmt::format("; and {} more", reasons.size() - shown)
                                            : "");
}

/// The key of the entry that says that a candidate has faulted.
std::string faultKey(const std::string& key, const Trial& trial, size_t candidate) {
  return fmt::format("{} | a fault of {}", key, trial.candidates[candidate].name);
}

} // namespace

Admission::Admission(const GpuInfo& gpu, TrialRunner& runner, bool tunes)
    : gpu_(fmt::format("{}, sm_{}, {} SMs", gpu.name, gpu.capability, gpu.multiprocessors)),
      runner_(runner), tunes_(tunes) {}

const Choice& Admission::add(Trial trial) {
  Case& each = cases_[fmt::format("{} | {} | {}", gpu_, trial.library, trial.problem)];
  if (each.commands++ == 0)
    each.trial = std::move(trial);
  return each.choice;
}

void Admission::settle(const World& world) {
  if (cases_.empty())
    return;
  std::string text;
  world.together([&] {
    if (world.rank() != 0)
      return;
    for (auto& [key, each] : cases_) {
      decide(key, each);
      text += fmt::format("{}\n{}\n", key, nameOf(each.trial, each.choice));
    }
  });
  std::istringstream lines(world.broadcastText(std::move(text), 0));
  Names leaders;
  for (std::string key; std::getline(lines, key);)
    std::getline(lines, leaders[key]);
  world.together([&] {
    if (world.rank() != 0)
      follow(leaders, world.rank());
  });
}

void Admission::follow(const Names& leaders, int rank) {
  bool isAlike = true;
  for (auto& [key, each] : cases_) {
    const auto leader = leaders.find(key);
    if (leader == leaders.end()) {
      isAlike = false;
      decide(key, each);
    } else if (!take(each, leader->second)) {
      throw Error(fmt::format("rank 0 runs {} with {}'s {}, which rank {} cannot; check that "
                              "rank's GPU and its free memory",
                              each.trial.title, each.trial.library, leader->second, rank));
    }
  }
  if (!isAlike)
    warn(fmt::format("rank {} has another GPU ({}) or library than rank 0, so it chooses its own "
                     "kernels, whose last bits may differ",
                     rank, gpu_));
}

Admission::Names Admission::names() const {
  Names names;
  for (const auto& [key, each] : cases_)
    names[key] = nameOf(each.trial, each.choice);
  return names;
}

bool Admission::adopt(const Names& names) {
  int changes = 0;
  for (auto& [key, each] : cases_) {
    const auto earlier = names.find(key);
    if (earlier == names.end() || earlier->second == nameOf(each.trial, each.choice))
      continue;
    if (!take(each, earlier->second)) {
      warn(fmt::format("the saved run used {}'s {} for {}, which does not run here; it goes on "
                       "with {}, whose last bits may differ",
                       each.trial.library, earlier->second, each.trial.title,
                       nameOf(each.trial, each.choice)));
      continue;
    }
    ++changes;
    if (!each.choice)
      reportFallback(each, "none was admitted in the saved run");
  }
  if (changes > 0)
    note("keeping the saved run's kernels for {} of {} problems, and so its bits", changes,
         cases_.size());
  return changes > 0;
}

bool Admission::starts(const Trial& trial, size_t candidate) const {
  const bool hasRun = trial.run(candidate) && (!trial.warmUp || trial.warmUp(candidate));
  runner_.wait();
  return hasRun;
}

bool Admission::take(Case& each, const std::string& name) const {
  const auto& candidates = each.trial.candidates;
  const size_t found =
      std::ranges::find(candidates, name, &Trial::Candidate::name) - candidates.begin();
  if (name == kPlain)
    each.choice.reset();
  else if (found < candidates.size() && starts(each.trial, found))
    each.choice = found;
  else
    return false;
  return true;
}

void Admission::decide(const std::string& key, Case& each) {
  const Trial& trial = each.trial;
  const ChoiceStore store;
  // Timed choices are apart, so that tuning changes no other run.
  const std::string entry = tunes_ ? key + " | tuned" : key;
  std::istringstream stored(store.find(entry).value_or(""));
  std::string name;
  std::string report;
  if (std::getline(stored, name) && name != kPlain && take(each, name)) {
    if (std::getline(stored, report) && !report.empty())
      sendNote(report);
    return;
  }

  const Outcome outcome = admit(key, trial, store);
  each.choice = outcome.choice;
  std::vector<std::string> reasons = outcome.reasons;
  if (!each.choice) {
    reportFallback(each, reasons.empty() ? "it offers none that is safe" : listed(reasons));
    return;
  }
  const Trial::Candidate& chosen = trial.candidates[*each.choice];
  if (!tunes_ && !chosen.remark.empty())
    reasons.insert(reasons.begin(), chosen.remark);
  if (!reasons.empty()) {
    report = fmt::format("{} runs {} with {}: {}", trial.library, trial.title, chosen.name,
                         listed(reasons));
    sendNote(report);
  }
  if (outcome.isLasting)
    store.put(entry, fmt::format("{}\n{}\n", chosen.name, report));
}

Admission::Outcome Admission::admit(const std::string& key, const Trial& trial,
                                    const ChoiceStore& store) {
  Outcome outcome;
  if (trial.candidates.empty())
    return outcome;
  const auto reject = [&](size_t candidate, std::string_view reason) {
    outcome.reasons.push_back(fmt::format("{} {}", trial.candidates[candidate].name, reason));
  };
  // A fault ends the process's use of the GPU, so only the next process can go on from there.
  const auto watched = [&](size_t candidate, const auto& work) {
    try {
      return work();
    } catch (const Error& error) {
      if (!runner_.hasFaulted())
        throw;
      store.put(faultKey(key, trial, candidate), error.what());
      throw Error(fmt::format("{}'s {} has faulted on {}; start again, and with the cache on the "
                              "next candidate is tried ({})",
                              trial.library, trial.candidates[candidate].name, trial.title,
                              error.what()));
    }
  };
  const auto runs = [&](size_t candidate) {
    if (const std::string fault = faultKey(key, trial, candidate); store.find(fault))
      reject(candidate,
             fmt::format("has faulted before, as {} says", store.fileOf(fault).string()));
    else if (watched(candidate, [&] { return starts(trial, candidate); }))
      return true;
    else
      reject(candidate, "fails to run");
    outcome.isLasting = false;
    return false;
  };

  const std::vector<TrialRunner::Reading> expected = runner_.expectedOf(trial);
  // By time when tuning, and otherwise all at 0.
  std::multimap<double, size_t> order;
  if (tunes_)
    runner_.generate(trial, TrialRunner::Values::fine);
  for (size_t candidate = 0; candidate < trial.candidates.size(); ++candidate) {
    const auto time = [&] {
      return runner_.milliseconds([&] { trial.run(candidate); }, kTimedRuns);
    };
    if (!tunes_)
      order.emplace(0, candidate);
    else if (runs(candidate))
      order.emplace(watched(candidate, time), candidate);
  }
  for (const auto& [milliseconds, candidate] : order) {
    if (!tunes_ && !runs(candidate))
      continue;
    const std::string fault =
        watched(candidate, [&] { return runner_.faultOf(trial, candidate, expected); });
    if (!fault.empty()) {
      reject(candidate, fault);
      continue;
    }
    if (tunes_)
      note("tuned {}: {} takes {:.3g} ms, and the slowest of {} takes {:.3g} ms", trial.title,
           trial.candidates[candidate].name, milliseconds, order.size(), order.rbegin()->first);
    outcome.choice = candidate;
    break;
  }
  return outcome;
}

void Admission::reportFallback(const Case& each, const std::string& cause) const {
  const Trial& trial = each.trial;
  const double milliseconds = runner_.milliseconds(trial.runPlain, 1);
  warn(fmt::format(
      "{} has no algorithm that Ingot trusts for {}: {}. Ingot's own kernel takes its "
      "place, at a measured {:.3g} ms a call; the program has {} of them, for {:.3g} ms",
      trial.library, trial.title, cause, milliseconds, each.commands,
      milliseconds * each.commands));
}

} // namespace ingot::cuda
