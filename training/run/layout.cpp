#include "training/run/layout.h"

#include "runtime/base/warn.h"
#include "runtime/ranks/world.h"
#include "training/options/searched_flags.h"

#include <ingot/estimate.h>
#include <ingot/layout.h>
#include <ingot/machine.h>

#include <algorithm>
#include <sstream>

namespace ingot {

namespace {

/// For the driver and NCCL, at most.
constexpr uint64_t kReservedBytes = 3_GiB;
/// So that a few bytes more or less do not change the choice.
constexpr uint64_t kRoundBytes = 64_MiB;

RunOptions optionsOf(const std::string& flags) {
  RunOptions options;
  std::istringstream words(flags);
  for (std::string flag; words >> flag;) {
    std::string value = "true";
    if ((words >> std::ws).good() && words.peek() != '-')
      words >> value;
    options.set(flag, value);
  }
  return options;
}

Binding::Values valueOf(RunOptions& options, std::string_view flag) {
  const OptionTable table = options.table();
  return std::ranges::find(table, flag, &Option::name)->value.print();
}

/// Fixes all that would change the order of sums, unless the user has asked for any of it.
bool ruleOutRounding(RunOptions& options) {
  const Sharding& asked = options.compile.sharding;
  if (std::max({asked.tensorParallel, asked.contextParallel, asked.expertParallel}) > 1 ||
      asked.sequenceParallel || asked.reduction == Reduction::native)
    return false;
  for (const char* flag : {"--tensor-parallel", "--context-parallel", "--expert-parallel"})
    options.set(flag, "1");
  options.set("--reduction", "ordered");
  return true;
}

} // namespace

void keepLayout(RunOptions& options, const Metadata& origin) {
  const auto recorded = origin.find(kChosenLayoutKey);
  if (!options.compile.autoLayout || recorded == origin.end())
    return;
  RunOptions kept = optionsOf(recorded->second);
  const Sharding& layout = kept.compile.sharding;
  const auto chooseAgain = [&](std::string_view cause) {
    const bool keepsBits = LayoutCandidate{layout}.keepsBits() && ruleOutRounding(options);
    note("choosing the layout again, since {} has changed{}", cause,
         keepsBits ? ", among those that keep the run's bits; to allow the others, give "
                     "--tensor-parallel or --reduction native"
                   : "");
  };
  if (layout.ranks != rankCount())
    return chooseAgain("the number of ranks");
  if (int64_t{options.train.microBatches} * layout.modelRanks() % layout.ranks != 0)
    return chooseAgain("--accumulate");
  std::vector<std::string_view> flags = {"--memory-budget"};
  for (const auto& [flag, bit] : kSearchedFlags)
    flags.push_back(flag);
  for (const std::string_view flag : flags)
    if (options.has(flag) && valueOf(options, flag) != valueOf(kept, flag))
      return chooseAgain(flag);

  measureGpus(options);
  CompileOptions here = options.compile;
  here.sharding.ranks = layout.ranks;
  if (const auto bytes = origin.find(kChosenBytesKey);
      bytes != origin.end() &&
      std::strtoull(bytes->second.c_str(), nullptr, 10) > clusterFor(here, options.cluster).memory)
    return chooseAgain("a rank's memory");

  for (const std::string_view flag : flags)
    if (kept.has(flag))
      options.set(flag, valueOf(kept, flag).front());
  options.compile.autoLayout->fixed = ~0U;
  note("keeping the run's layout");
}

void measureGpus(RunOptions& options) {
  if (!options.compile.autoLayout || options.compile.device != DeviceKind::cuda ||
      options.cluster.memory > 0)
    return;
  const World world = World::job(options.trainer.timeoutSeconds);
  uint64_t free = 0;
  world.together([&] { free = availableGpuMemory(); });
  free = -world.max(-static_cast<int64_t>(free));
  const uint64_t usable = free - std::min(free / 8, kReservedBytes);
  options.cluster.memory = usable > kRoundBytes ? usable / kRoundBytes * kRoundBytes : usable;
}

} // namespace ingot
