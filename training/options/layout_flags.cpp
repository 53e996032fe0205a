#include <fmt/format.h>
#include <ingot/options.h>

#include <array>

namespace ingot {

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
  return fmt::to_string(fmt::join(words, " "));
}

} // namespace ingot
