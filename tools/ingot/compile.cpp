// `ingot compile`

#include "tools/ingot/commands.h"
#include "tools/ingot/model.h"
#include "tools/shared/outputs.h"
#include "tools/shared/run_flags.h"

#include <fmt/core.h>
#include <ingot/debug.h>
#include <ingot/model_metadata.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace ingot::cli {

namespace {

class Compile final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    const Flag dump = {"FILE.mlir", "", "A file of --dump-ir to go on from, in place of a model",
                       text(dump_)};
    return {{"Arguments", {dump}},
            {"Options",
             {outputFlag({"-o", "FILE", "Where to write the program", text(file_)}, file_,
                         kProgramOutput)}},
            watched(model_.group()),
            watched(model_.sharding.group()),
            step_.group()};
  }

  void run() const override {
    if (file_.empty())
      throw InputError("-o is missing; name the file to write, such as -o step.ingot");
    const Program program = dump_.empty() ? fromModel() : fromDump();
    program.save(file_);
    fmt::print(stderr, "wrote '{}', {}; a run takes {} of memory\n", file_,
               formatBytes(program.bytes().size()),
               formatBytes(program.plan({.threads = step_.threads}).peakBytes));
  }

private:
  /// Makes each flag whose choice a dump holds already leave its name in `settled_`.
  FlagGroup watched(FlagGroup group) {
    constexpr std::array kForDumps = {"--arch", "--host-arch", "--dump-ir", "--verify-passes",
                                      "--no-buffer-reuse"};
    for (Flag& flag : group.flags) {
      if (std::ranges::count(kForDumps, flag.name) == 0)
        flag.set = [this, name = flag.name, set = flag.set](const std::string& value) {
          settled_ = name;
          set(value);
        };
    }
    return group;
  }

  Program fromModel() const {
    CompileOptions options = model_.optionsAhead(step_, "compile");
    options.metadata = step_.asDefaults();
    const std::unique_ptr<Model> model = model_.choice.model();
    if (model->tokenizer)
      model->tokenizer->storeIn(options.metadata);
    if (const std::string weights = model_.choice.weights({}); !weights.empty())
      options.metadata[kNeedsWeightsKey] = weights;
    return compileTraining(*model, options);
  }

  Program fromDump() const {
    if (!settled_.empty())
      throw InputError(fmt::format("{} does not apply to a dump, which holds its model and its "
                                   "options; edit the dump instead",
                                   settled_));
    if (isSameFile(folderOf(dump_), model_.dumpIr))
      throw InputError(fmt::format(
          "--dump-ir '{}' would overwrite the dumps there, and '{}' is one; name another folder",
          model_.dumpIr, dump_));
    return compileDump(dump_, {.arch = model_.compileOptions.arch,
                               .hostArch = model_.compileOptions.hostArch,
                               .dumpIr = model_.dumpIr,
                               .bufferReuse = !model_.noBufferReuse,
                               .verifyPasses = model_.compileOptions.verifyPasses,
                               .metadata = step_.asDefaults()});
  }

  std::string dump_;
  std::string file_;
  std::string settled_;
  ModelFlags model_;
  StepFlags step_;
};

} // namespace

std::unique_ptr<Command> compileCommand() { return std::make_unique<Compile>(); }

} // namespace ingot::cli
