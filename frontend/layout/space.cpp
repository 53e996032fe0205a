#include "frontend/layout/space.h"

#include "ir/sharding.h"

#include <algorithm>

namespace ingot::layouts {
namespace {

/// Along the axes `tensor` and `context`, whose ranks talk in every layer.
constexpr int kMostRanksInALayer = 128;

/// Replaces each layout by one for each of `values` that `holds` for it. A fixed member keeps its
/// own.
template <class Member, class Holds>
void vary(std::vector<Sharding>& layouts, Member Sharding::* member, bool isFixed,
          const std::vector<Member>& values, const Holds& holds) {
  std::vector<Sharding> varied;
  for (Sharding layout : layouts) {
    for (const Member value : isFixed ? std::vector<Member>{layout.*member} : values) {
      layout.*member = value;
      if (holds(layout))
        varied.push_back(layout);
    }
  }
  layouts = std::move(varied);
}

std::vector<int> divisorsOf(int number, int most) {
  std::vector<int> divisors;
  for (int divisor = 1; divisor <= std::min(number, most); ++divisor)
    if (number % divisor == 0)
      divisors.push_back(divisor);
  return divisors;
}

bool dividesRanks(const Sharding& layout) {
  int left = layout.ranks;
  for (const int ranks : {layout.tensorParallel, layout.contextParallel, layout.pipelineParallel,
                          layout.expertParallel}) {
    if (ranks < 1 || left % ranks != 0)
      return false;
    left /= ranks;
  }
  return true;
}

} // namespace

unsigned fixedIn(const CompileOptions& options) {
  const auto bitIfSet = [&](auto member, unsigned bit) {
    return options.sharding.*member == Sharding().*member ? 0 : bit;
  };
  return options.autoLayout->fixed | bitIfSet(&Sharding::zero, AutoLayout::zero) |
         bitIfSet(&Sharding::tensorParallel, AutoLayout::tensorParallel) |
         bitIfSet(&Sharding::sequenceParallel, AutoLayout::sequenceParallel) |
         bitIfSet(&Sharding::expertParallel, AutoLayout::expertParallel) |
         bitIfSet(&Sharding::contextParallel, AutoLayout::contextParallel) |
         bitIfSet(&Sharding::pipelineParallel, AutoLayout::pipelineParallel) |
         bitIfSet(&Sharding::pipelineSchedule, AutoLayout::pipelineSchedule) |
         bitIfSet(&Sharding::pipelineChunks, AutoLayout::pipelineChunks) |
         bitIfSet(&Sharding::reduction, AutoLayout::reduction) |
         (options.verifyPasses ? unsigned{AutoLayout::pipelineParallel} : 0U) |
         (options.recompute == Recompute::none ? 0U : unsigned{AutoLayout::recompute});
}

int chunksOf(const Sharding& sharding) {
  const bool interleaves = sharding.pipelineSchedule == PipelineSchedule::interleaved;
  return sharding.pipelineParallel *
         (interleaves ? std::clamp(sharding.pipelineChunks, 2, ir::kMostChunks) : 1);
}

bool haveOneMesh(const Sharding& a, const Sharding& b) {
  return a.tensorParallel == b.tensorParallel && a.contextParallel == b.contextParallel &&
         a.expertParallel == b.expertParallel && a.pipelineParallel == b.pipelineParallel;
}

std::vector<Sharding> meshesFor(const CompileOptions& options, int microBatches) {
  using enum PipelineSchedule;
  const unsigned fixed = fixedIn(options);
  const int ranks = options.sharding.ranks;
  std::vector<Sharding> meshes = {options.sharding};
  vary(meshes, &Sharding::tensorParallel, fixed & AutoLayout::tensorParallel,
       divisorsOf(ranks, kMostRanksInALayer), dividesRanks);
  vary(meshes, &Sharding::sequenceParallel, fixed & AutoLayout::sequenceParallel, {false, true},
       [](const Sharding& mesh) { return !mesh.sequenceParallel || mesh.tensorParallel > 1; });
  vary(meshes, &Sharding::contextParallel, fixed & AutoLayout::contextParallel,
       divisorsOf(ranks, kMostRanksInALayer), dividesRanks);
  vary(meshes, &Sharding::expertParallel, fixed & AutoLayout::expertParallel,
       divisorsOf(ranks, ranks), dividesRanks);
  vary(meshes, &Sharding::pipelineParallel, fixed & AutoLayout::pipelineParallel,
       divisorsOf(ranks, ir::kMostChunks), [&](const Sharding& mesh) {
         return dividesRanks(mesh) && microBatches % (ranks / mesh.modelRanks()) == 0;
       });
  vary(meshes, &Sharding::pipelineSchedule, fixed & AutoLayout::pipelineSchedule,
       {oneForwardOneBackward, interleaved, zeroBubble}, [](const Sharding& mesh) {
         return mesh.pipelineSchedule == oneForwardOneBackward || mesh.pipelineParallel > 1;
       });
  vary(meshes, &Sharding::pipelineChunks, fixed & AutoLayout::pipelineChunks,
       {0, 3, 4, 5, 6, 8, 10, 12, 16}, [](const Sharding& mesh) {
         return (mesh.pipelineChunks == 0 || mesh.pipelineSchedule == interleaved) &&
                chunksOf(mesh) <= ir::kMostChunks;
       });
  return meshes;
}

std::vector<Sharding> variantsOf(const Sharding& mesh, unsigned fixed) {
  std::vector<Sharding> variants = {mesh};
  if (mesh.ranks == mesh.tensorParallel * mesh.pipelineParallel)
    return variants;
  vary(variants, &Sharding::reduction, fixed & AutoLayout::reduction,
       {Reduction::ordered, Reduction::native}, [](const Sharding&) { return true; });
  // The ordered reduction shards the gradients at every stage, so that its stage 2 is stage 1.
  const bool isFixed = fixed & AutoLayout::zero;
  vary(variants, &Sharding::zero, isFixed, {0, 1, 2, 3}, [&](const Sharding& variant) {
    return isFixed || variant.zero != 2 || variant.reduction == Reduction::native;
  });
  return variants;
}

} // namespace ingot::layouts
