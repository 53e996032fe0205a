// Orders the saved values by what it costs to do without them. Of the values that are idle at the
// memory's peak, each rung drops the one that costs least for each byte. In a transformer that
// comes to norms and activations, then the products with a short inner axis, then attention.

#include "passes/memory/ladder.h"

#include <llvm/ADT/StringExtras.h>

#include <bit>
#include <map>

namespace ingot::passes {
namespace {

struct Candidate {
  size_t node;
  double seconds;
  /// Seconds for a byte, and then what breaks a tie.
  std::tuple<double, int, size_t> price;
};

double secondsOf(const ValueGraph& graph, size_t node, const llvm::BitVector& kept) {
  double seconds = 0;
  for (const size_t part : graph.cone(node, kept))
    seconds += graph.nodes[part].seconds;
  return seconds;
}

/// Among equal layers, every second one goes first, then every second of the rest, so that what
/// remains stays evenly spaced and no long stretch has to be computed again at once.
std::vector<Candidate> byPrice(const ValueGraph& graph, const llvm::BitVector& kept) {
  std::vector<Candidate> candidates;
  std::map<double, unsigned> equals;
  for (const size_t node : kept.set_bits()) {
    if (graph.pinned[node])
      continue;
    const double seconds = secondsOf(graph, node, kept);
    const double price =
        seconds / static_cast<double>(std::max<int64_t>(graph.nodes[node].bytes, 1));
    candidates.push_back({node, seconds, {price, std::countr_zero(++equals[price]), node}});
  }
  llvm::sort(candidates, [](const auto& a, const auto& b) { return a.price < b.price; });
  return candidates;
}

Rung dropping(const ValueGraph& graph, size_t node, double seconds) {
  Operation* op = graph.nodes[node].op;
  return {.seconds = seconds,
          .bytes = graph.nodes[node].bytes,
          .action = "Recomputes",
          .subject = layerPattern(op),
          .apply = [op](const Draft& draft) { draft.mark(op, kRerun); }};
}

void addRequiredRungs(Ladder& ladder, const ValueGraph& graph, const llvm::BitVector& kept) {
  llvm::BitVector counted = graph.saved;
  counted |= kept;
  for (const size_t node : graph.saved.set_bits()) {
    if (kept[node])
      continue;
    ladder.rungs.push_back(dropping(graph, node, secondsOf(graph, node, counted)));
    for (const size_t part : graph.cone(node, counted))
      counted.set(part);
  }
  ladder.required = ladder.rungs.size();
}

void addFurtherRungs(Ladder& ladder, const ValueGraph& graph, llvm::BitVector kept) {
  std::vector<Candidate> candidates = byPrice(graph, kept);
  ValueGraph::Profile profile = graph.profile(kept);
  while (!candidates.empty()) {
    auto next = llvm::find_if(candidates, [&](const Candidate& candidate) {
      const auto [from, until] = profile.idle[candidate.node];
      return from < profile.peakTime && profile.peakTime < until;
    });
    // The true peak may lie elsewhere than the estimated one, so the others get their turn too.
    if (next == candidates.end())
      next = candidates.begin();
    const Candidate chosen = *next;
    candidates.erase(next);
    if (profile.idle[chosen.node].second == SIZE_MAX)
      continue; // Nothing needs it.

    kept.reset(chosen.node);
    if (ValueGraph::Profile after = graph.profile(kept); after.peakBytes <= profile.peakBytes) {
      ladder.rungs.push_back(dropping(graph, chosen.node, chosen.seconds));
      profile = std::move(after);
    } else {
      kept.set(chosen.node);
    }
  }
}

} // namespace

std::string layerPattern(Operation* op) {
  const std::string path = Origin::of(op->getLoc()).path;
  SmallVector<llvm::StringRef> parts;
  for (const llvm::StringRef part : llvm::split(path, '/'))
    parts.push_back(llvm::all_of(part, llvm::isDigit) ? "*" : part);
  return path.empty() ? "the root scope" : llvm::join(parts, "/");
}

Ladder recomputeLadder(const ValueGraph& graph, RecomputeLevel level, bool beyond) {
  llvm::BitVector kept = level == RecomputeLevel::none        ? graph.saved
                         : level == RecomputeLevel::selective ? keptBySelective(graph)
                                                              : keptByFull(graph);
  kept |= graph.pinned;
  // Recomputing nearly everything holds much of it at once.
  Ladder ladder = {.mayOvershoot = true};
  addRequiredRungs(ladder, graph, kept);
  if (beyond)
    addFurtherRungs(ladder, graph, kept);
  if (ladder.rungs.empty())
    return ladder;

  // The first rung also marks every op that was never saved, so that recomputation starts from the
  // kept values.
  SmallVector<Operation*> unsaved = graph.inlined;
  for (auto [position, node] : llvm::enumerate(graph.nodes))
    if (!node.backward && node.op->getNumResults() > 0 && !graph.saved[position] && !kept[position])
      unsaved.push_back(node.op);
  ladder.rungs.front().apply = [unsaved, own = ladder.rungs.front().apply](const Draft& draft) {
    for (Operation* op : unsaved)
      draft.mark(op, kRerun);
    own(draft);
  };
  return ladder;
}

} // namespace ingot::passes
