#include "frontend/layout/search.h"

#include "frontend/layout/ranking.h"
#include "frontend/layout/space.h"
#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"

#include <ingot/estimate.h>
#include <ingot/options.h>

namespace ingot::layouts {
namespace {

/// Once a plan fits, the search goes on until it has compiled about this many ops, or this many
/// plans. A budget tries several plans by itself.
constexpr int64_t kMostOps = 250'000;
constexpr int kMostPlans = 32;
constexpr int kPlansOfABudget = 4;
constexpr int kPlansForSameBits = 3;
/// It gives up after this many that do not fit or are refused.
constexpr int kMostFailures = 16;
/// A layout is not worth compiling if its estimate is this many times the best plan's.
constexpr double kBehind = 1.05;
/// A graph of so few ops is quick to compile, and its steps are ruled by latencies that a profile
/// knows least about.
constexpr int64_t kSmallGraph = 2500;
constexpr double kFarBehind = 1.5;
/// The memory that nobody has given is rounded down to this, since it may be printed as a budget.
constexpr uint64_t kRoundBytes = 256_MiB;
/// With so few plans left, it must promise to be quicker.
constexpr int kFewPlans = 6;
constexpr double kAhead = 0.99;
/// One is if its estimate is this many times the memory; at first by little, and then by more.
constexpr std::array kDoubts = {1.02, 1.08, 1.2};
constexpr size_t kRunnersUp = 3;

bool isAny(const LayoutCandidate& /*candidate*/) { return true; }

std::set<int> chunkCountsOf(const std::vector<Sharding>& meshes) {
  std::set<int> counts;
  for (const Sharding& mesh : meshes)
    counts.insert(chunksOf(mesh));
  return counts;
}

class Search {
public:
  Search(const CompileOptions& options, const std::vector<Sharding>& meshes,
         const Compiler& compiler)
      : options_(options), request_(*options.autoLayout), compiler_(compiler),
        memory_(std::min(options.memoryBudget > 0 ? options.memoryBudget : UINT64_MAX,
                         request_.cluster.memory)),
        profiles_(std::bind_front(&Search::lower, this), request_.cluster, options.sharding,
                  chunkCountsOf(meshes)),
        ranking_(options, meshes, profiles_, memory_),
        plansLeft_(static_cast<int>(
            std::clamp<int64_t>(kMostOps / (profiles_.least().ops + 1), 1, kMostPlans))),
        profilesLeft_(plansLeft_),
        behind_(profiles_.least().ops <= kSmallGraph ? kFarBehind : kBehind) {}

  Program run() {
    const int plans = plansLeft_;
    improve(isAny, /*needsOne=*/true);
    if (!best_)
      trySmallest();
    if (!best_->keepsBits())
      trySameBits(std::min(plans / 4, kPlansForSameBits));
    if (options_.memoryBudget == 0)
      tryBudgets(plans / kPlansOfABudget);
    const LayoutChoice choice = conclude();
    if (request_.onChoice)
      request_.onChoice(choice);
    else
      sendNote(toString(choice));
    if (options_.planOnly && options_.dumpIr.empty() && !options_.verifyPasses)
      return program_.value();
    const Plan exact = std::exchange(program_, std::nullopt).value().plan();
    CompileOptions options = optionsFor(choice.chosen);
    options.metadata[kChosenBytesKey] = std::to_string(exact.peakBytes - exact.parts.scratch);
    return compiler_.compile(options);
  }

private:
  CompileOptions optionsFor(const LayoutCandidate& candidate) const {
    CompileOptions options = candidate.appliedTo(options_);
    options.metadata[kChosenLayoutKey] =
        fmt::format("--ranks {} {}", candidate.sharding.ranks, candidate.flags());
    // The default of a run, which would otherwise follow from the layout.
    options.metadata["run.accumulate"] = std::to_string(request_.microBatches);
    return options;
  }

  mlir::OwningOpRef<mlir::ModuleOp> lower(const Sharding& sharding) const {
    std::vector<std::string> warnings;
    const HeldWarnings held(warnings);
    CompileOptions options = LayoutCandidate{sharding}.appliedTo(options_);
    options.offload = {};
    return compiler_.lower(kProfiledPass, options);
  }

  /// Compiles a candidate as far as its plan, which becomes the best if it fits and is quicker.
  LayoutCandidate plan(LayoutCandidate candidate) {
    CompileOptions options = optionsFor(candidate);
    options.planOnly = true;
    options.dumpIr.clear();
    options.verifyPasses = false;
    const Program program = compiler_.compile(options);
    const Plan exact = program.plan({.threads = options_.threads});
    const auto [optimizer, gradients, parameters, activations] = options_.offload;
    if (exact.hostBytes > 0 && options_.memoryBudget == 0 &&
        !(optimizer || gradients || parameters || activations))
      refuse("it would take the host's memory, which nothing has asked for");
    candidate.peakBytes = exact.peakBytes;
    candidate.stepMilliseconds =
        estimate(program, {options_.threads, request_.microBatches, request_.cluster})
            .stepMilliseconds;
    candidate.isCompiled = true;
    compiled_.push_back(candidate);
    if (candidate.peakBytes <= memory_ && (!best_ || scoreOf(candidate) < scoreOf(*best_))) {
      best_ = candidate;
      program_ = program;
    }
    return candidate;
  }

  /// Returns whether the plan fits.
  bool attempt(const Ranking::Pick& pick) {
    const bool hasBudget = pick.candidate.memoryBudget > 0;
    plansLeft_ -= hasBudget ? kPlansOfABudget : 1;
    const auto refusal = refusalOf([&] { ranking_.learn(pick, plan(pick.candidate)); });
    if (!refusal)
      return compiled_.back().peakBytes <= memory_;
    hasBudget ? ranking_.forget(pick) : ranking_.refuse(pick);
    if (refusal_.empty())
      refusal_ = fmt::format("with {}: {}", pick.candidate.flags(), *refusal);
    return false;
  }

  std::optional<LayoutCandidate> quickestCompiled(const Ranking::Filter& accepts) const {
    std::optional<LayoutCandidate> best;
    for (const LayoutCandidate& candidate : compiled_)
      if (candidate.peakBytes <= memory_ && accepts(candidate) &&
          (!best || scoreOf(candidate) < scoreOf(*best)))
        best = candidate;
    return best;
  }

  void improve(const Ranking::Filter& accepts, bool needsOne) {
    int failures = 0;
    for (const double doubt : kDoubts) {
      ranking_.doubt(doubt);
      while (true) {
        const std::optional<LayoutCandidate> best = quickestCompiled(accepts);
        if (best || !needsOne ? plansLeft_ <= 0 : failures >= kMostFailures)
          break;
        const std::optional<Ranking::Pick> pick = ranking_.quickest(accepts, profilesLeft_);
        const double most = plansLeft_ <= kFewPlans ? kAhead : behind_;
        if (!pick || (best && scoreOf(pick->candidate) > most * scoreOf(*best)))
          break;
        failures += attempt(*pick) ? 0 : 1;
      }
    }
    ranking_.doubt(1);
  }

  /// With a `count` of 0 it still compiles a layout that may well be the best.
  void trySameBits(int count) {
    plansLeft_ = std::max(count, 1);
    const double most = count > 0 ? HUGE_VAL : kBehind * scoreOf(*best_);
    improve([&](const LayoutCandidate& own) { return own.keepsBits() && scoreOf(own) <= most; },
            /*needsOne=*/false);
  }

  /// A budget recomputes only as much as it must, but takes long to compile. With a `count` of 0 it
  /// still tries one that promises much.
  void tryBudgets(int count) {
    ranking_.offerBudgets(true);
    const double margin = count > 0 ? 1 : kBehind;
    const auto gains = [&](const LayoutCandidate& candidate) {
      return candidate.memoryBudget > 0 && margin * scoreOf(candidate) < scoreOf(*best_) &&
             profiles_.isTaken(Split::of(candidate.sharding));
    };
    for (count = std::max(count, 1); count > 0; --count) {
      const std::optional<Ranking::Pick> pick = ranking_.quickest(gains, profilesLeft_);
      if (!pick)
        break;
      attempt(*pick);
    }
    ranking_.offerBudgets(false);
    // The budgets' plans have corrected the other estimates.
    plansLeft_ = std::max(plansLeft_, 1);
    improve(isAny, /*needsOne=*/false);
  }

  /// The estimates may be too high. And a budget can recompute more than any level does, and
  /// offload, which only the user may ask for.
  void trySmallest() {
    for (int failures = 0; failures < kMostFailures; ++failures) {
      const std::optional<Ranking::Pick> pick = ranking_.smallest(profilesLeft_);
      const size_t earlier = compiled_.size();
      if (!pick)
        break;
      attempt(*pick);
      if (compiled_.size() > earlier && (best_ || plansLeft_ <= 0 || failures >= 2))
        break;
    }
    if (compiled_.empty())
      refuse("no layout of {} ranks suits the model, {} micro-batches and the options that were "
             "given{}",
             options_.sharding.ranks, request_.microBatches,
             refusal_.empty() ? "; change --accumulate or the number of ranks" : "; " + refusal_);
    const LayoutCandidate smallest = std::ranges::min(compiled_, {}, &LayoutCandidate::peakBytes);
    std::string wayOut = "add ranks, shrink the batch, or give --memory-budget, which recomputes "
                         "and offloads what it must";
    const bool mayAddBudget = !best_ && options_.device == DeviceKind::cpu &&
                              (fixedIn(options_) & AutoLayout::recompute) == 0;
    if (options_.memoryBudget > 0 || mayAddBudget) {
      compiled_.clear();
      best_.reset();
      wayOut =
          refusalOf([&] { plan({smallest.sharding, options_.recompute, memory_}); }).value_or("");
    }
    if (!best_)
      refuse("no layout of {} ranks fits into the {} that a rank may use: the smallest, {}, needs "
             "{}; {}",
             options_.sharding.ranks, formatBytes(memory_), smallest.flags(),
             formatBytes(smallest.peakBytes), wayOut);
    improve(isAny, /*needsOne=*/false);
  }

  /// A compiled layout, unless there is none or the estimate of another is far quicker.
  std::optional<LayoutCandidate> quickestKnown(const Ranking::Filter& accepts) {
    const std::optional<LayoutCandidate> compiled = quickestCompiled(accepts);
    const std::optional<Ranking::Pick> pick = ranking_.quickest(
        [&](const LayoutCandidate& candidate) {
          return candidate.peakBytes <= memory_ && accepts(candidate) &&
                 profiles_.isTaken(Split::of(candidate.sharding));
        },
        profilesLeft_);
    const bool isQuicker =
        pick && (!compiled || kBehind * scoreOf(pick->candidate) < scoreOf(*compiled));
    return isQuicker ? pick->candidate : compiled;
  }

  LayoutChoice conclude() {
    LayoutChoice choice = {.chosen = best_.value(),
                           .microBatches = request_.microBatches,
                           .memory = memory_,
                           .candidates = ranking_.size()};
    const auto isNew = [&](const LayoutCandidate& candidate) {
      const auto isLike = [&](const LayoutCandidate& other) {
        return haveOneMesh(candidate.sharding, other.sharding);
      };
      return !isLike(choice.chosen) && llvm::none_of(choice.runnersUp, isLike);
    };
    while (choice.runnersUp.size() < kRunnersUp) {
      const std::optional<LayoutCandidate> next = quickestKnown(isNew);
      if (!next)
        break;
      choice.runnersUp.push_back(*next);
    }
    std::ranges::sort(choice.runnersUp, {}, &LayoutCandidate::stepMilliseconds);
    if (!choice.chosen.keepsBits())
      choice.sameBits = quickestKnown(&LayoutCandidate::keepsBits);
    return choice;
  }

  const CompileOptions& options_;
  const AutoLayout& request_;
  const Compiler& compiler_;
  uint64_t memory_;
  Profiles profiles_;
  Ranking ranking_;
  int plansLeft_;
  int profilesLeft_;
  double behind_;
  std::vector<LayoutCandidate> compiled_;
  std::optional<LayoutCandidate> best_;
  std::optional<Program> program_;
  /// The first of a layout that seemed to suit the model.
  std::string refusal_;
};

} // namespace

Program compileQuickest(const CompileOptions& options, const Compiler& compiler) {
  CompileOptions completed = options;
  AutoLayout& request = completed.autoLayout.value();
  const int ranks = options.sharding.ranks;
  if (request.microBatches < 0)
    refuse("a step cannot have {} micro-batches", request.microBatches);
  request.microBatches = request.microBatches > 0 ? request.microBatches : ranks;
  request.cluster = clusterFor(options, request.cluster);
  if (options.autoLayout->cluster.memory == 0 && request.cluster.memory > kRoundBytes)
    request.cluster.memory -= request.cluster.memory % kRoundBytes;
  const std::vector<Sharding> meshes = ranks >= 1 && ranks <= ir::kMostRanks
                                           ? meshesFor(completed, request.microBatches)
                                           : std::vector<Sharding>();
  if (meshes.empty())
    refuse("no layout of {} ranks agrees with the options that were given ({}): the parallel sizes "
           "must divide the ranks, and the data ranks that they leave must divide the {} "
           "micro-batches",
           ranks, layoutFlags(options), request.microBatches);
  return Search(completed, meshes, compiler).run();
}

} // namespace ingot::layouts
