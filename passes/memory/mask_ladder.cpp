// Attention keeps its dropout mask for the backward pass, unless the mask is large or the user has
// asked to save memory. Each rung gives one up.

#include "ir/kept_bits.h"
#include "passes/memory/ladder.h"
#include "passes/passes.h"

#include <map>

namespace ingot::passes {
namespace {

/// One Threefry decides four probabilities.
constexpr double kOperationsOfADraw = 25;

bool mayKeepMask(AttentionGradOp gradient) {
  // The forward kernel stores no bits for the tiles that it skips. Their probabilities are zero, so
  // what a backward kernel finds there decides only the sign of a zero, which `dBias` would show.
  // Under a mask or a window most tiles may be such.
  if (!gradient.getStream() || gradient.getMask() || gradient.getWindow() > 0 ||
      !gradient.getDBias().use_empty())
    return false;
  // A mask is quadratic in the sequence, where all else that attention saves is linear.
  return keptTypeOf(gradient).getNumElements() * bytesOf(keptTypeOf(gradient).getElementType()) <=
         bytesOf(gradient.getQ()) + bytesOf(gradient.getDOut());
}

} // namespace

Ladder keepDropoutMasks(mlir::ModuleOp module) {
  const Target& target = Target::of(module);
  if (!target.keepsDropoutMasks || kMemory.of(module).getRecompute() != RecomputeLevel::none ||
      kOffload.of(module).getActivations())
    return {};
  std::multimap<double, Rung> byPrice;
  for (AttentionGradOp gradient : collect<AttentionGradOp>(module)) {
    if (!mayKeepMask(gradient))
      continue;
    Draft().mark(gradient, kKeepsMask);
    const int64_t words = keptTypeOf(gradient).getNumElements();
    const double draws = static_cast<double>(words) * (gradient.getCausal() ? 16 : 32);
    const Rung rung = {
        .seconds = 2 * draws * kOperationsOfADraw / target.rates.operations,
        .bytes = 4 * words,
        .action = "Draws again the dropout masks of",
        .subject = layerPattern(gradient),
        .apply = [gradient](const Draft& draft) { draft.unmark(gradient, kKeepsMask); }};
    byPrice.emplace(rung.price(), rung);
  }
  Ladder ladder;
  llvm::append_range(ladder.rungs, llvm::make_second_range(byPrice));
  return ladder;
}

} // namespace ingot::passes
