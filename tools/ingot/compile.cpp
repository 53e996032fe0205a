// `ingot compile`

#include "tools/cli/model_metadata.h"
#include "tools/cli/output_file.h"
#include "tools/cli/run_flags.h"
#include "tools/ingot/commands.h"
#include "tools/ingot/model.h"

#include <fmt/core.h>
#include <ingot/debug.h>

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
            {"Options", {{"-o", "FILE", "Where to write the program", text(file_)}}},
            watched(model_.group()),
            watched(model_.sharding.group()),
            step_.group()};
  }

  void run() const override {
    checkDestination();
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
    if (isSameFile(dump_, file_))
      throw InputError(fmt::format("-o '{}' would overwrite the dump", file_));
    return compileDump(dump_, {.arch = model_.compileOptions.arch,
                               .hostArch = model_.compileOptions.hostArch,
                               .dumpIr = model_.dumpIr,
                               .bufferReuse = !model_.noBufferReuse,
                               .verifyPasses = model_.compileOptions.verifyPasses,
                               .metadata = step_.asDefaults()});
  }

  /// Before the time goes into compiling.
  void checkDestination() const {
    if (file_.empty())
      throw InputError("-o is missing; name the file to write, such as -o step.ingot");
    const std::filesystem::path folder = std::filesystem::absolute(file_).parent_path();
    std::error_code error;
    if (!std::filesystem::is_directory(folder, error))
      throw InputError(fmt::format("cannot write '{}': its folder does not exist", file_));
    // Saving replaces the name, which must not happen to a device such as /dev/null.
    if (std::filesystem::exists(file_, error) && !std::filesystem::is_regular_file(file_, error))
      throw InputError(fmt::format("cannot write '{}': it is not a plain file", file_));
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
