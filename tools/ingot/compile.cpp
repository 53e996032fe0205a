// `ingot compile`

#include "tools/cli/model_metadata.h"
#include "tools/cli/run_flags.h"
#include "tools/ingot/commands.h"
#include "tools/ingot/model.h"

#include <fmt/core.h>

#include <cstdio>

namespace ingot::cli {

namespace {

class Compile final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    return {{"Options", {{"-o", "FILE", "Where to write the program", text(file_)}}},
            model_.group(),
            model_.sharding.group(),
            step_.group()};
  }

  void run() const override {
    checkDestination();
    CompileOptions options = model_.optionsAhead(step_, "compile");
    options.metadata = step_.asDefaults();
    const std::unique_ptr<Model> model = model_.choice.model();
    if (model->tokenizer)
      model->tokenizer->storeIn(options.metadata);
    if (const std::string weights = model_.choice.weights({}); !weights.empty())
      options.metadata[kNeedsWeightsKey] = weights;
    const Program program = compileTraining(*model, options);
    program.save(file_);
    fmt::print(stderr, "wrote '{}', {}; a run takes {} of memory\n", file_,
               formatBytes(program.bytes().size()),
               formatBytes(program.plan({.threads = step_.threads}).peakBytes));
  }

private:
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

  std::string file_;
  ModelFlags model_;
  StepFlags step_;
};

} // namespace

std::unique_ptr<Command> compileCommand() { return std::make_unique<Compile>(); }

} // namespace ingot::cli
