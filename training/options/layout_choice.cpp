#include <fmt/format.h>
#include <ingot/layout.h>
#include <ingot/options.h>

#include <array>

namespace ingot {

namespace {

/// What may change the order of sums.
struct Rounding {
  std::string_view cause;
  bool applies;
};

std::array<Rounding, 4> roundingsOf(const Sharding& sharding) {
  const bool hasReplicas = sharding.ranks > sharding.tensorParallel * sharding.pipelineParallel;
  return {{{"tensor parallelism", sharding.tensorParallel > 1},
           {"context parallelism", sharding.contextParallel > 1},
           {"expert parallelism", sharding.expertParallel > 1},
           {"the native reduction", sharding.reduction == Reduction::native && hasReplicas}}};
}

std::string rowOf(const LayoutCandidate& candidate) {
  const std::string mark = candidate.isCompiled ? "" : "~";
  return fmt::format("\n{:>14}{:>13}  {}",
                     fmt::format("{}{:.5g} ms", mark, candidate.stepMilliseconds),
                     mark + formatBytes(candidate.peakBytes), candidate.flags());
}

} // namespace

bool LayoutCandidate::keepsBits() const {
  return std::ranges::none_of(roundingsOf(sharding), &Rounding::applies);
}

std::string LayoutCandidate::flags() const { return layoutFlags(appliedTo({})); }

CompileOptions LayoutCandidate::appliedTo(CompileOptions options) const {
  options.autoLayout.reset();
  options.sharding = sharding;
  options.recompute = recompute;
  options.memoryBudget = memoryBudget;
  return options;
}

std::string toString(const LayoutChoice& choice) {
  std::string text = fmt::format(
      "Chose among {} layouts for --ranks {} --accumulate {} and {} a rank. The step (an estimate) "
      "and the peak:{}",
      choice.candidates, choice.chosen.sharding.ranks, choice.microBatches,
      formatBytes(choice.memory), rowOf(choice.chosen));
  if (!choice.runnersUp.empty())
    text += "\nRunners-up (~ is from a profile of the graph, not from a compiled plan):";
  for (const LayoutCandidate& candidate : choice.runnersUp)
    text += rowOf(candidate);
  if (choice.chosen.keepsBits())
    return text + "\nThe choice gives the bits of one rank.";
  std::vector<std::string_view> causes;
  for (const auto& [cause, applies] : roundingsOf(choice.chosen.sharding))
    if (applies)
      causes.push_back(cause);
  text += fmt::format("\nThe choice gives up the bits of one rank ({}). ", fmt::join(causes, ", "));
  if (choice.candidates == 1)
    return text.substr(0, text.size() - 1);
  return text + (choice.sameBits
                     ? "The quickest layout that keeps them:" + rowOf(*choice.sameBits)
                     : "No layout that keeps them fits, of those that the options allow.");
}

} // namespace ingot
