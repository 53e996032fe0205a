#include <fmt/format.h>
#include <ingot/options.h>

#include <array>

namespace ingot {

namespace {

/// As `--memory-budget` reads it back, to the byte.
std::string exactSize(uint64_t bytes) {
  for (const auto& [unit, name] : {std::pair{1_GiB, "GiB"}, {1_MiB, "MiB"}, {1_KiB, "KiB"}})
    if (bytes % unit == 0)
      return fmt::format("{}{}", bytes / unit, name);
  return std::to_string(bytes);
}

} // namespace

std::string layoutFlags(const CompileOptions& options) {
  constexpr auto kFlags = std::to_array<std::string_view>(
      {"--zero", "--tensor-parallel", "--sequence-parallel", "--expert-parallel",
       "--context-parallel", "--pipeline-parallel", "--pipeline-schedule", "--pipeline-chunks",
       "--reduction", "--recompute", "--offload"});
  RunOptions run = {.compile = options, .given = {"--zero"}};
  const OptionTable table = run.table();
  std::vector<std::string> words;
  for (const std::string_view flag : kFlags) {
    if (!run.has(flag))
      continue;
    const Binding& value = std::ranges::find(table, flag, &Option::name)->value;
    words.emplace_back(flag);
    if (value.arity != Arity::none)
      words.push_back(fmt::to_string(fmt::join(value.print(), ",")));
  }
  if (options.memoryBudget > 0)
    words.push_back("--memory-budget " + exactSize(options.memoryBudget));
  return fmt::to_string(fmt::join(words, " "));
}

} // namespace ingot
