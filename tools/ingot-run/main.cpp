// `ingot-run`: trains from a compiled program, with nothing but the runtime.

#include "runtime/base/refuse.h"
#include "tools/shared/command_line.h"
#include "tools/shared/exit_status.h"
#include "tools/shared/training.h"

namespace ingot::cli {
namespace {

void runProgram(Flags& flags) {
  if (flags.input.empty())
    refuse("no program given; make one with `ingot compile -o step.ingot`");
  std::optional<Program> program;
  together([&] { program = Program::load(flags.input); }, flags.options.trainer.timeoutSeconds);
  flags.options.title = flags.input;
  Run run(prepareRun(flags));
  Trainer trainer = run.start(program.value());
  trainAndPrint(run, trainer, flags);
}

} // namespace
} // namespace ingot::cli

int main(int argc, char** argv) {
  using namespace ingot::cli;
  const Tool tool = {
      "ingot-run", "Trains from a compiled program.", {{ingot::Command::run, "", "", runProgram}}};
  return exitStatusOf("ingot-run", [&] { runCommandLine(tool, argc, argv); });
}
