// Chooses what to trade for memory, and writes it into the module as the marks of plan/plan.h,
// which later passes obey. It changes no op.
//
// Without a budget the plan is what the user asked for. With one, plans are tried on clones of the
// module, and only their final sizes count. A budget that no plan meets is an error.
//
//   %h = ingot.tanh %x   =>   %h = ingot.tanh %x {ingot.rerun}

#include "passes/choose_plan.h"

#include "passes/plan/search.h"
#include "passes/plan/time_model.h"

#include <fmt/format.h>
#include <llvm/ADT/MapVector.h>

namespace ingot::passes {
namespace {

/// The share of a micro-batch's time that is not worth another trial.
constexpr double kNegligibleShare = 0.002;
/// A sentence names this many subjects, the largest.
constexpr size_t kMostSubjects = 8;

/// Kernels that move to share a launch hold their memory longer; see batching.h.
Ladder launchLadder(mlir::ModuleOp module, ArrayRef<ValueGraph> graphs) {
  if (!DeviceTraits::of(module).batchesKernels)
    return {};
  // About one more launch for each gradient.
  double launches = 0;
  for (const ValueGraph& graph : graphs)
    launches += static_cast<double>(llvm::range_size(Function(graph.entry).getOps<WriteOp>()));
  return {{{.seconds = launches / Rates::of(module).launches,
            .action = "Launches small kernels one by one, so that none holds memory while it waits",
            .apply = [module](const Draft& draft) { draft.mark(module, kUnbatched); }}}};
}

std::vector<Ladder> laddersOf(mlir::ModuleOp module, ArrayRef<ValueGraph> graphs,
                              const MemoryRequest& request) {
  std::vector<Ladder> ladders;
  for (const ValueGraph& graph : graphs) {
    ladders.push_back(recomputeLadder(graph, request.recompute, request.budget > 0));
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
  else if (MemoryRequest::of(module).recompute != RecomputeLevel::none)
    addDecision(module, "Recomputes nothing: the backward pass needs no value of that kind.");
}

} // namespace

void choosePlan(mlir::ModuleOp module, const Trial& trial) {
  MemoryRequest request = MemoryRequest::of(module);
  if (request.budget == 0 && request.recompute == RecomputeLevel::none)
    return;
  std::vector<ValueGraph> graphs;
  double seconds = 1 / Rates::of(module).launches;
  const Symbols symbols(module);
  for (const StepInfo& step : stepsOf(module))
    if (const Function entry = symbols.entry(step.name, Phase::accumulate))
      for (const ValueGraph::Node& node : graphs.emplace_back(entry).nodes)
        seconds += node.seconds;

  // A higher level starts from other values, and so can reach sizes that a lower one cannot.
  int64_t smallest = INT64_MAX;
  int64_t stateBytes = 0;
  for (const auto level : {RecomputeLevel::none, RecomputeLevel::selective, RecomputeLevel::full}) {
    if (level < request.recompute)
      continue;
    request.recompute = level;
    const std::vector<Ladder> ladders = laddersOf(module, graphs, request);
    const auto measure = [&](const Heights& plan) {
      Draft draft;
      const mlir::OwningOpRef clone(mlir::cast<mlir::ModuleOp>(module->clone(draft.clones)));
      forRungs(ladders, plan, [&](const Rung& rung) { rung.apply(draft); });
      const int64_t bytes = trial(*clone);
      if (bytes > 0 && bytes < smallest)
        stateBytes = clone.get()->getAttrOfType<mlir::IntegerAttr>(kStateBytes).getInt();
      return bytes;
    };
    Search search(ladders, measure, kNegligibleShare * seconds);
    if (const auto plan = request.budget > 0 ? search.fit(request.budget) : search.lowest()) {
      adopt(module, ladders, *plan, search.secondsOf(*plan) / seconds);
      return;
    }
    smallest = std::min(smallest, search.smallest());
  }
  mlir::emitError(module.getLoc()) << fmt::format(
      "the memory budget is {} bytes, but the smallest that can be met is {} ({}, with {} of "
      "state); raise the budget, shrink the batch or shard the model",
      request.budget, smallest, describeBytes(smallest), describeBytes(stateBytes));
}

} // namespace ingot::passes
