// The candidates are the regions of the step's ops, the nearest to the fault first. If some regions
// cure the step then more do too, so a binary search finds the shortest prefix of the candidates
// that does. The last of that prefix is needed, and the search goes on among the candidates before
// it.

#include "frontend/debug/cure.h"

#include "passes/numerics/fp32_regions.h"
#include "training/debug/rehearsal.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSet.h>

#include <cmath>

namespace ingot::detail {
namespace {

/// Each trial compiles the step.
constexpr int kMostTrials = 32;

using Regions = std::vector<std::string>;

llvm::SetVector<mlir::Operation*> opsByDistance(ir::Function entry, mlir::Location fault) {
  llvm::SetVector<mlir::Operation*> ops;
  for (mlir::Operation& op : entry.front())
    if (op.getLoc() == fault)
      ops.insert(&op);
  if (ops.empty())
    ops.insert(entry.front().getTerminator());
  for (size_t i = 0; i < ops.size(); ++i) {
    for (mlir::Operation* user : ops[i]->getUsers())
      ops.insert(user);
    for (const mlir::Value operand : ops[i]->getOperands())
      if (mlir::Operation* producer = operand.getDefiningOp())
        ops.insert(producer);
  }
  return ops;
}

/// For each op its path or its line, whichever selects fewer ops.
Regions candidatesFor(ir::Function entry, mlir::Location fault) {
  std::vector<ir::Origin> origins;
  llvm::StringMap<int64_t> sizes;
  for (mlir::Operation* op : opsByDistance(entry, fault)) {
    if (llvm::none_of(op->getResults(), ir::isFloat) || mlir::isa<ir::ConstantOp>(op))
      continue;
    const ir::Origin& origin = origins.emplace_back(ir::Origin::of(op->getLoc()));
    ++sizes[passes::lineRegionOf(origin)];
    for (llvm::StringRef path = origin.path; !path.empty();
         path = path.contains('/') ? path.rsplit('/').first : "")
      ++sizes[path];
  }
  Regions regions;
  llvm::StringSet<> known;
  for (const ir::Origin& origin : origins) {
    const std::string line = passes::lineRegionOf(origin);
    const bool byPath = !origin.path.empty() && (line.empty() || sizes[origin.path] <= sizes[line]);
    if (const std::string& region = byPath ? origin.path : line;
        !region.empty() && known.insert(region).second)
      regions.push_back(region);
  }
  return regions;
}

bool cures(const Replay& replay, const StepSource& source, const Regions& regions) {
  const mlir::OwningOpRef<mlir::ModuleOp> module = source.copy();
  passes::markFp32Regions(*module, regions);
  const Rehearsal::Outcome outcome = Rehearsal(replay, compileModule(*module)).run();
  return outcome.skipped == 0 && std::isfinite(outcome.loss);
}

} // namespace

Regions findCure(const Replay& replay, const StepSource& source, mlir::Location fault) {
  if (!ir::isHalf(ir::kOptions.of(source.module()).getPrecision()) || !source.isFromFrontend())
    return {};
  const Regions candidates =
      candidatesFor(ir::Symbols(source.module()).entry(replay.step, ir::Phase::accumulate), fault);
  Regions needed;
  const auto withFirst = [&](size_t count) {
    Regions regions(candidates.begin(), candidates.begin() + static_cast<ptrdiff_t>(count));
    regions.insert(regions.end(), needed.rbegin(), needed.rend());
    return regions;
  };
  if (!cures(replay, source, candidates))
    return {};

  // Together with `needed`, `enough` candidates cure the step, and fewer than `least` do not.
  size_t enough = candidates.size();
  size_t least = 1;
  for (int trials = 0; enough > 0 && trials < kMostTrials;) {
    if (least == enough) {
      needed.push_back(candidates[--enough]);
      least = 0;
      continue;
    }
    // A short prefix is likeliest, so the count doubles until it passes the middle.
    const size_t count = std::min(least < 2 ? least : 2 * least - 2, (least + enough) / 2);
    ++trials;
    if (cures(replay, source, withFirst(count)))
      enough = count;
    else
      least = count + 1;
  }
  return withFirst(enough);
}

} // namespace ingot::detail
