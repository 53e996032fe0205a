// `ingot compile`

#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "tools/ingot/commands.h"

#include <ingot/debug.h>
#include <ingot/models/commands.h>

namespace ingot::cli {

namespace {

Program fromDump(Flags& flags) {
  for (const Option& option : flags.table()) {
    if ((option.commands & (Command::compile | Command::dump)) == Command::compile &&
        flags.options.given.contains(option.name))
      refuse("{} does not apply to a dump, which holds its model and its options; edit the dump "
             "instead",
             option.name);
  }
  const CompileOptions& options = flags.options.compile;
  if (isSameFile(folderOf(flags.input), options.dumpIr))
    refuse("--dump-ir '{}' would overwrite the dumps there, and '{}' is one; name another folder",
           options.dumpIr.c_str(), flags.input);
  return compileDump(flags.input, {.arch = options.arch,
                                   .hostArch = options.hostArch,
                                   .dumpIr = options.dumpIr,
                                   .bufferReuse = options.bufferReuse,
                                   .verifyPasses = options.verifyPasses,
                                   .metadata = flags.options.recorded(Recorded::inProgram)});
}

} // namespace

void runCompile(Flags& flags) {
  if (flags.output.empty())
    refuse("-o is missing; name the file to write, such as -o step.ingot");
  const Program program =
      flags.input.empty() ? models::compileAhead(flags.model, flags.options) : fromDump(flags);
  program.save(flags.output);
  fmt::print(stderr, "wrote '{}', {}; a run takes {} of memory\n", flags.output,
             formatBytes(program.bytes().size()),
             formatBytes(program.plan({.threads = flags.options.trainer.threads}).peakBytes));
}

} // namespace ingot::cli
