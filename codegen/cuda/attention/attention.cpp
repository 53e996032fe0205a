#include "codegen/cuda/attention/attention.h"

#include "codegen/cuda/attention/delta.h"
#include "codegen/cuda/attention/mask_bounds.h"
#include "codegen/cuda/attention/tensors.h"
#include "codegen/cuda/attention/tiling.h"
#include "codegen/cuda/source/tensor_cores.h"

#include <fmt/ranges.h>

#include <cmath>

namespace ingot::codegen::cuda {
namespace {

constexpr std::string_view kFragment =
#include "codegen/cuda/attention/fragment.cu.inc"
    ;
constexpr std::string_view kTile =
#include "codegen/cuda/attention/tile.cu.inc"
    ;
constexpr std::string_view kStagedOperand =
#include "codegen/cuda/attention/staged_operand.cu.inc"
    ;
constexpr std::string_view kCachedOperand =
#include "codegen/cuda/attention/cached_operand.cu.inc"
    ;
constexpr std::string_view kRoundedSquares =
#include "codegen/cuda/attention/rounded_squares.cu.inc"
    ;
constexpr std::string_view kWarpgroupProducts =
#include "codegen/cuda/attention/warpgroup_products.cu.inc"
    ;
constexpr std::string_view kTensorProducts =
#include "codegen/cuda/attention/tensor_products.cu.inc"
    ;
constexpr std::string_view kScalarProducts =
#include "codegen/cuda/attention/scalar_products.cu.inc"
    ;
constexpr std::string_view kScores =
#include "codegen/cuda/attention/scores.cu.inc"
    ;
constexpr std::string_view kMaskBounds =
#include "codegen/cuda/attention/mask_bounds.cu.inc"
    ;
constexpr std::string_view kDropout =
#include "codegen/cuda/attention/dropout.cu.inc"
    ;
constexpr std::string_view kKeyWalk =
#include "codegen/cuda/attention/key_walk.cu.inc"
    ;
constexpr std::string_view kStatistics =
#include "codegen/cuda/attention/statistics.cu.inc"
    ;
constexpr std::string_view kDelta =
#include "codegen/cuda/attention/delta.cu.inc"
    ;
constexpr std::string_view kForward =
#include "codegen/cuda/attention/forward.cu.inc"
    ;
constexpr std::string_view kQueryGradient =
#include "codegen/cuda/attention/query_gradient.cu.inc"
    ;
constexpr std::string_view kKeyGradient =
#include "codegen/cuda/attention/key_gradient.cu.inc"
    ;

std::string constantsOf(const AttentionProblem& problem, AttentionPass pass,
                        const AttentionTiling& tiling) {
  auto real = [&](double x) {
    return literal(mlir::Builder(problem.q.getContext()).getF32FloatAttr(static_cast<float>(x)));
  };
  std::string text;
  auto define = [&](std::string_view type, std::string_view name, const auto& value) {
    text += fmt::format("constexpr {} {} = {};\n", type, name, value);
  };
  define("int", "kQueries", problem.queries);
  define("int", "kKeys", problem.keys);
  define("int", "kHeads", problem.heads);
  define("int", "kAllHeads", problem.allHeads);
  define("int", "kGroups", problem.groups);
  define("float", "kScale", real(problem.scale));
  int exponent = 0;
  define("bool", "kScaleIsPowerOfTwo", std::frexp(problem.scale, &exponent) == 0.5);
  define("bool", "kCausal", problem.causal);
  define("int", "kWindow", problem.window);
  define("float", "kSoftcap", real(problem.scale == 0 ? 0 : problem.softcap));
  define("bool", "kHasPast", problem.past != nullptr);
  define("bool", "kHasOffsets", problem.bias || problem.mask);
  define("bool", "kHasMask", problem.mask != nullptr);
  define("int", "kLeastKeptDraw", std::lround(65536 * problem.dropout));
  define("float", "kKeptScale", real(1 / (1 - problem.dropout)));

  define("bool", "kRowsAreKeys", pass == AttentionPass::keyGradient);
  define("bool", "kUsesWarpgroups", tiling.usesWarpgroups);
  define("int", "kWarps", tiling.warps);
  define("int", "kStrips", tiling.strips);
  define("int", "kColumns", tiling.columns);
  define("int", "kSlices", tiling.slices);
  define("int", "kSharedBytes", tiling.sharedBytes);
  return text + elementDefinition(tiling.element);
}

Grid gridOf(const Kernel& kernel, const Target& target, const AttentionProblem& problem,
            AttentionPass pass, std::string role, llvm::ArrayRef<std::string_view> ownParts) {
  const AttentionTiling tiling = AttentionTiling::choose(kernel, problem, pass, target);
  std::vector parts = {kFragment, kTile, kAsyncCopy,
                       tiling.staged ? kStagedOperand : kCachedOperand};
  if (tiling.usesTensorCores())
    parts.insert(parts.end(), {kSquares, kRoundedSquares,
                               tiling.usesWarpgroups ? kWarpgroupProducts : kTensorProducts});
  else
    parts.push_back(kScalarProducts);
  const std::string bounds = maskBounds(kernel, problem);
  parts.insert(parts.end(), {kScores, kMaskBounds, bounds, kDropout});
  llvm::append_range(parts, ownParts);
  return {.role = std::move(role),
          .definitions =
              fmt::format("{}\n{}\n{}", constantsOf(problem, pass, tiling),
                          attentionTensors(kernel, problem, tiling), fmt::join(parts, "\n")),
          .body = "  run(a);\n",
          .blocks = tiling.blocks,
          .threads = static_cast<int>(tiling.warps * kWarp),
          .sharedBytes = tiling.sharedBytes,
          .residentBlocks = static_cast<int>(tiling.residentBlocks),
          .leanerBody = pass == AttentionPass::keyGradient ? "  run(a, /*isLean=*/true);\n" : ""};
}

} // namespace

std::vector<Grid> emitAttention(const Kernel& kernel, const Target& target) {
  if (auto forward = mlir::dyn_cast<ir::AttentionOp>(kernel.anchor))
    return {gridOf(kernel, target, AttentionProblem(forward), AttentionPass::forward, "",
                   {kKeyWalk, kForward})};

  auto gradient = mlir::cast<ir::AttentionGradOp>(kernel.anchor);
  const AttentionProblem problem(gradient);
  const std::string deltas = kernel.reductions.empty()
                                 ? "__device__ inline void storeDeltas(const Arguments&, Place) {} "
                                   "// An operand has them.\n"
                                 : fmt::format("{}\n{}", deltaFunctions(kernel), kDelta);
  std::vector<Grid> grids;
  if (kernel.storeOf(gradient.getDQ()) || kernel.storeOf(gradient.getDBias()))
    grids.push_back(gridOf(kernel, target, problem, AttentionPass::queryGradient, "dq",
                           {kKeyWalk, kStatistics, deltas, kQueryGradient}));
  if (kernel.storeOf(gradient.getDK()) || kernel.storeOf(gradient.getDV()))
    grids.push_back(gridOf(kernel, target, problem, AttentionPass::keyGradient, "dkv",
                           {kStatistics, kKeyGradient}));
  return grids;
}

} // namespace ingot::codegen::cuda
