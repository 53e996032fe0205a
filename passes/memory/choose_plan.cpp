// Chooses what to trade for memory, and writes it into the module as attributes,
// which later passes obey. It changes no op.
//
// Without a budget the plan is the quickest with what the user asked for. With one, plans are tried
// on clones of the module, and only their final sizes count. A budget that no plan meets is an
// error, which names the smallest that one does.
//
//   %h = ingot.tanh %x   =>   %h = ingot.tanh %x {ingot.rerun}

#include "passes/memory/search.h"
#include "passes/passes.h"
#include "passes/plan/cost_model.h"

#include <fmt/format.h>
#include <llvm/ADT/MapVector.h>

#include <deque>

namespace ingot::passes {
namespace {

/// The share of a micro-batch's time that is not worth another trial.
constexpr double kNegligibleShare = 0.002;
/// A search grows weary when its trials have compiled this many ops.
constexpr size_t kMostOpsTried = 300'000;
/// A sentence of the report names at most this many layers, the largest first.
constexpr size_t kMostSubjects = 8;

/// Kernels that move to share a launch hold their memory longer; see batching.h.
Ladder launchLadder(mlir::ModuleOp module, ArrayRef<ValueGraph> graphs) {
  if (!Target::of(module).batchesKernels)
    return {};
  // About one more launch for each gradient.
  double launches = 0;
  for (const ValueGraph& graph : graphs)
    launches += static_cast<double>(llvm::range_size(Function(graph.entry).getOps<StateWrite>()));
  return {{{.seconds = launches / Target::of(module).rates.launches,
            .action = "Launches small kernels one by one, so that none holds memory while it waits",
            .apply = [module](const Draft& draft) { draft.mark(module, kUnbatched); }}}};
}

std::vector<Ladder> laddersOf(mlir::ModuleOp module, ArrayRef<ValueGraph> graphs,
                              ArrayRef<Ladder> kept, RecomputeLevel level) {
  std::vector<Ladder> ladders = kept.vec();
  for (const ValueGraph& graph : graphs) {
    ladders.push_back(recomputeLadder(graph, level, kMemory.of(module).getBudget() > 0));
    ladders.push_back(segmentLadder(graph, level));
    ladders.push_back(tiedGradientLadder(graph.entry));
  }
  ladders.push_back(launchLadder(module, graphs));
  ladders.push_back(gatherLadder(module, graphs));
  ladders.push_back(overlapLadder(module));
  ladders.push_back(stateOffloadLadder(module));
  ladders.push_back(activationOffloadLadder(module, graphs));
  return ladders;
}

void forRungs(ArrayRef<Ladder> ladders, const Heights& plan,
              llvm::function_ref<void(const Rung&)> visit) {
  for (auto [ladder, height] : llvm::zip(ladders, plan))
    llvm::for_each(ArrayRef(ladder.rungs).take_front(height), visit);
}

/// "Recomputes block/*/mlp (144 MiB), block/*/norm1 (36 MiB)."
void report(mlir::ModuleOp module, ArrayRef<Ladder> ladders, const Heights& plan) {
  llvm::MapVector<llvm::StringRef, llvm::MapVector<llvm::StringRef, int64_t>> actions;
  forRungs(ladders, plan, [&](const Rung& rung) {
    auto& subjects = actions[rung.action];
    if (!rung.subject.empty())
      subjects[rung.subject] += rung.bytes;
  });
  for (auto& [action, bytesBySubject] : actions) {
    auto subjects = bytesBySubject.takeVector();
    llvm::sort(subjects, [](const auto& a, const auto& b) {
      return std::tie(b.second, a.first) < std::tie(a.second, b.first);
    });
    std::string list;
    for (auto [subject, bytes] : ArrayRef(subjects).take_front(kMostSubjects))
      list +=
          fmt::format("{} {} ({})", list.empty() ? "" : ",", subject.str(), describeBytes(bytes));
    if (subjects.size() > kMostSubjects)
      list += fmt::format(" and {} more", subjects.size() - kMostSubjects);
    addDecision(module, action.str() + list + ".");
  }
}

void adopt(mlir::ModuleOp module, ArrayRef<Ladder> ladders, const Heights& plan, double share) {
  forRungs(ladders, plan, [](const Rung& rung) { rung.apply({}); });
  report(module, ladders, plan);
  if (share > 0)
    addDecision(module, fmt::format("That adds an estimated {:.1f}% to a micro-batch's time.",
                                    100 * share));
  else if (kMemory.of(module).getRecompute() != RecomputeLevel::none)
    addDecision(module, "Recomputes nothing: the backward pass needs no value of that kind.");
}

/// Searches from each level of recompute that the user allows. A higher level starts from other
/// values, and so can be quicker than a lower one, or reach sizes that it cannot.
class Chooser {
public:
  Chooser(mlir::ModuleOp module, std::vector<Ladder> kept, const Trial& trial)
      : module_(module), request_(kMemory.of(module)), kept_(std::move(kept)), trial_(trial),
        seconds_(1 / Target::of(module).rates.launches) {
    for (const Function entry : entriesOf(module, Phase::accumulate))
      for (const ValueGraph::Node& node : graphs_.emplace_back(entry).nodes)
        seconds_ += node.seconds;
  }

  void run() {
    const std::optional<Choice> choice =
        request_.getBudget() > 0 ? choose() : Choice{&level(0), level(0).search.lowest()};
    if (choice) {
      adopt(module_, choice->level->ladders, choice->plan, choice->seconds() / seconds_);
      return;
    }
    mlir::emitError(module_.getLoc()) << fmt::format(
        "the memory budget is {} bytes, but the smallest that can be met is {} ({}, with {} of "
        "state); raise the budget, shrink the batch or shard the model",
        request_.getBudget(), smallest_, describeBytes(smallest_), describeBytes(stateBytes_));
  }

private:
  struct Level {
    Level(Chooser& chooser, RecomputeLevel recompute)
        : ladders(laddersOf(chooser.module_, chooser.graphs_, chooser.kept_, recompute)),
          search(
              ladders,
              [this, &chooser](const Heights& plan) { return chooser.measure(ladders, plan); },
              kNegligibleShare * chooser.seconds_, [&chooser] { return chooser.isWeary(); }) {}

    std::vector<Ladder> ladders;
    Search search;
  };

  struct Choice {
    double seconds() const { return level->search.secondsOf(plan); }

    const Level* level;
    Heights plan;
  };

  /// The levels are numbered from the one that the user has asked for.
  Level& level(size_t number) {
    if (number == levels_.size())
      levels_.emplace_back(*this, static_cast<RecomputeLevel>(
                                      static_cast<size_t>(request_.getRecompute()) + number));
    return levels_[number];
  }

  bool isWeary() const { return opsTried_ >= kMostOpsTried; }

  int64_t measure(ArrayRef<Ladder> ladders, const Heights& plan) {
    for (Function entry : module_.getOps<Function>())
      opsTried_ += entry.front().getOperations().size();
    Draft draft;
    const mlir::OwningOpRef clone(mlir::cast<mlir::ModuleOp>(module_->clone(draft.clones)));
    forRungs(ladders, plan, [&](const Rung& rung) { rung.apply(draft); });
    const int64_t bytes = trial_(*clone);
    if (bytes > 0 && bytes < smallest_) {
      smallest_ = bytes;
      stateBytes_ = kStateBytes.of(clone.get()).getInt();
    }
    return bytes;
  }

  std::optional<Choice> quickest(int64_t budget) {
    const size_t highest =
        static_cast<size_t>(RecomputeLevel::full) - static_cast<size_t>(request_.getRecompute());
    std::optional<Choice> best;
    double limit = HUGE_VAL;
    for (size_t number = 0; number <= highest && limit > 0 && !(best && isWeary()); ++number) {
      if (std::optional<Heights> plan = level(number).search.fit(budget, limit)) {
        best = {&level(number), std::move(*plan)};
        limit = best->seconds() - kNegligibleShare * seconds_;
      }
    }
    return best;
  }

  /// A search for the smallest size so far may find a still smaller one, so it repeats until it
  /// finds none. It does the same under every budget, so the budget that a refusal names is always
  /// accepted.
  std::optional<Choice> choose() {
    if (std::optional<Choice> choice = quickest(request_.getBudget()))
      return choice;
    for (int64_t tried = INT64_MAX; smallest_ < tried && smallest_ > request_.getBudget();)
      quickest(tried = smallest_);
    return smallest_ <= request_.getBudget() ? quickest(request_.getBudget()) : std::nullopt;
  }

  mlir::ModuleOp module_;
  MemoryAttr request_;
  /// The ladders that give up what the quickest plan keeps.
  std::vector<Ladder> kept_;
  const Trial& trial_;
  std::vector<ValueGraph> graphs_;
  /// The time of a micro-batch that recomputes nothing.
  double seconds_;
  std::deque<Level> levels_;
  /// The bytes of the smallest plan that has been measured.
  int64_t smallest_ = INT64_MAX;
  int64_t stateBytes_ = 0;
  size_t opsTried_ = 0;
};

} // namespace

void choosePlan(mlir::ModuleOp module, const Trial& trial) {
  std::vector<Ladder> kept = {keepWeightCopies(module), keepDropoutMasks(module)};
  const MemoryAttr request = kMemory.of(module);
  if (request.getBudget() > 0 || request.getRecompute() != RecomputeLevel::none)
    Chooser(module, std::move(kept), trial).run();
}

} // namespace ingot::passes
