// Pipeline parallelism, first half: cuts each training step into chunks of about equal time, and
// hands over every activation and gradient that goes from one chunk to another. A skip connection
// goes straight to its chunk. No op is added but those and views, so no bit changes.
//
// The entry point stays one function, so the plan is chosen as for one rank, and nothing is
// recomputed across a cut. Each state that a step writes gets its `home`. A program without steps
// is cut likewise, and only its weights get homes.
//
//   %h = ingot.tanh %x             %h = ingot.tanh %x
//   ingot.matmul %h, %w       =>   ingot.matmul (ingot.hand_over %h from 0 to 1), %w

#include "ir/transforms/copier.h"
#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"
#include "passes/sharding/pipeline/cuts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>

namespace ingot::passes {
namespace {

using namespace pipeline;

/// The report names the beginnings of at most this many chunks.
constexpr size_t kMostNamed = 8;

void report(mlir::ModuleOp module, const Flow& flow, const Chunks& chunks, int count) {
  const int64_t stages = stagesOf(module);
  std::vector<double> seconds(stages);
  double total = 0;
  std::vector<std::string> starts(count);
  for (auto [node, chunk] : llvm::zip(flow.nodes(), chunks)) {
    seconds[chunk % stages] += node.seconds;
    total += node.seconds;
    if (starts[chunk].empty() && !node.isBackward && !node.weights.empty())
      starts[chunk] = node.weights.front().str();
  }
  starts.erase(starts.begin());
  std::erase(starts, "");
  if (starts.size() > kMostNamed) {
    starts.resize(kMostNamed);
    starts.back() = "...";
  }
  addDecision(module,
              fmt::format("Cuts the model into {} {}{}{}. The slowest stage has an estimated "
                          "{:.1f}% of a micro-batch's time.",
                          count, count == stages ? "stages" : "chunks",
                          starts.empty() ? "" : ", before ", fmt::join(starts, ", "),
                          100 * *llvm::max_element(seconds) / total));
}

/// Returns false, after an error, if a state's value is known only after its home has run.
bool settleHomes(const Flow& flow, Chunks& chunks) {
  for (auto [node, chunk] : llvm::zip(flow.nodes(), chunks)) {
    StateOp state = node.written;
    if (!state)
      continue;
    if (!state->hasAttr(kHome))
      kHome.set(state, chunk);
    chunk = static_cast<int>(kHome.of(state).getInt());
    for (const Value input : node.inputs) {
      const size_t source = flow.nodeOf(input);
      if (flow.nodes()[source].isBackward && chunks[source] < chunk) {
        mlir::emitError(input.getLoc())
            << "a pipeline needs all shapes of a step to use their layers in one order, but they "
            << "disagree on '" << StateId::of(state).label() << "'";
        return false;
      }
    }
  }
  return true;
}

void handOver(Function entry, const Flow& flow, const Chunks& chunks, int count) {
  mlir::OpBuilder b(entry);
  // A chunk's copies of the views of what it is handed.
  std::deque<Copier> copiers;
  for (const int chunk : llvm::seq(count)) {
    copiers.emplace_back(b).leaf =
        [&, chunk, given = llvm::DenseMap<Value, Value>()](Value value) mutable -> Value {
      if (flow.sourceOf(value) != value)
        return {};
      Value& own = given[value];
      if (own)
        return own;
      if (flow.units().isOfLoop(value))
        refuseToSend(value);
      const int from = chunks[flow.nodeOf(value)];
      auto op = HandOverOp::create(b, value.getLoc(), value, from, chunk);
      if (chunk < from)
        kBackward.set(op);
      return own = op;
    };
  }
  for (auto [node, chunk] : llvm::zip(flow.nodes(), chunks)) {
    b.setInsertionPoint(node.unit->ops.front());
    for (mlir::OpOperand* use : node.unit->uses)
      if (const Value source = flow.sourceOf(use->get());
          source && chunks[flow.nodeOf(source)] != chunk)
        use->set(copiers[chunk].copy(use->get()));
  }
}

/// The entry points that decide where the weights lie.
SmallVector<Function> entriesToCut(mlir::ModuleOp module) {
  for (const Phase phase : {Phase::accumulate, Phase::evaluate, Phase::predict, Phase::function})
    if (SmallVector<Function> entries = entriesOf(module, phase); !entries.empty())
      return entries;
  return {};
}

} // namespace

void cutStages(mlir::ModuleOp module) {
  if (stagesOf(module) == 1)
    return;
  const Symbols symbols(module);
  const auto count = static_cast<int>(stagesOf(module) * kPipelining.of(module).getChunks());
  WeightChunks known;
  for (Function entry : entriesToCut(module)) {
    const Flow flow(entry, symbols);
    const bool follows = llvm::any_of(flow.nodes(), [&](const Flow::Node& node) {
      return llvm::any_of(node.weights, [&](auto weight) { return known.contains(weight); });
    });
    Chunks chunks(flow.nodes().size());
    const auto cutter =
        flow.trunk().empty() ? std::nullopt : std::optional(Cutter(flow, module, symbols));
    if (const size_t most = cutter ? cutter->mostChunks() : 1;
        !follows && std::cmp_greater_equal(most, count)) {
      chunks = placeNodes(flow, cutter->balanced(count));
      report(module, flow, chunks, count);
    } else if (known.empty()) {
      entry.emitError() << "a pipeline cannot cut this model into " << count << " chunks, but into "
                        << most << " at the most; use fewer stages or chunks";
      return;
    } else if (cutter) {
      chunks = placeNodes(flow, cutter->following(known));
    }
    for (auto [node, chunk] : llvm::zip(flow.nodes(), chunks))
      for (const mlir::StringAttr weight : node.weights)
        known[weight].insert(chunk);

    if (phaseOf(entry) != Phase::accumulate) {
      for (const auto& [weight, places] : known)
        kHome.set(symbols.state(weight), *places.begin());
      return;
    }
    if (!settleHomes(flow, chunks))
      return;
    shortenMessages(flow, chunks);
    handOver(entry, flow, chunks, count);
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
