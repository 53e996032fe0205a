// `ingot-run`: trains from a compiled program, with nothing but the runtime.

#include "tools/shared/command_line.h"
#include "tools/shared/exit_status.h"
#include "tools/shared/json.h"
#include "tools/shared/note.h"
#include "tools/shared/results.h"
#include "tools/shared/run.h"

#include <fmt/core.h>
#include <ingot/inspect.h>
#include <ingot/model_metadata.h>

#include <algorithm>

namespace ingot::cli {

namespace {

/// Flags of `ingot` that a configuration file may hold beside those of the run.
const std::vector<std::string> kCompilerFlags = {"--model",
                                                 "--set",
                                                 "--seq",
                                                 "--batch",
                                                 "--documents",
                                                 "--from-scratch",
                                                 "--lora",
                                                 "--lora-alpha",
                                                 "--precision",
                                                 "--frozen",
                                                 "--device",
                                                 "--arch",
                                                 "--recompute",
                                                 "--memory-budget",
                                                 "--offload",
                                                 "--host-arch",
                                                 "--fusion",
                                                 "--dump-ir",
                                                 "--fp32",
                                                 "--verify-passes",
                                                 "--no-buffer-reuse",
                                                 "--ranks",
                                                 "--zero",
                                                 "--tensor-parallel",
                                                 "--sequence-parallel",
                                                 "--expert-parallel",
                                                 "--reduction",
                                                 "--bucket-size",
                                                 "-o"};

/// The tokens that a language model of anyone's making knows.
int64_t vocabularyOf(const Program& program) {
  int64_t vocabulary = kMaxCount;
  for (const auto& [input, limit] : inspect(program).indexLimits) {
    if (input != "documents")
      vocabulary = std::min(vocabulary, limit);
  }
  return vocabulary;
}

class RunProgram final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    std::vector<FlagGroup> groups = run_.groups();
    groups.front().flags.push_back(tokenizerFlag(tokenizer_));
    const Flag program = {"PROGRAM", "", "The output of `ingot compile`", text(file_)};
    groups.insert(groups.begin(), {{"Arguments", {program}}, jsonFlag(json_)});
    return groups;
  }

  std::optional<double> rankTimeout() const override { return run_.timeout; }

  void run() const override {
    if (file_.empty())
      throw InputError("no program given; make one with `ingot compile -o step.ingot`");
    std::optional<Program> loaded;
    together([&] { loaded = load(); }, run_.timeout);
    const Program& program = loaded.value();
    if (program.steps().empty())
      throw InputError(fmt::format("'{}' has no training step, only outputs", file_));

    Run run(run_);
    ModelInputs inputs;
    run.locally([&] {
      checkWeights(program.metadata(), run.origin());
      inputs = inputsOf(program, run.origin());
    });
    run.open(inputs);
    Trainer trainer = run.makeTrainer(program);
    note("{}: {} parameters, {} of memory", file_, program.plan().parameters,
         formatBytes(trainer.allocatedBytes()));
    const TrainResult result = run.train(trainer, file_);
    run.printProfile(json_);
    printResults(result, trainer, json_);
  }

private:
  ModelInputs inputsOf(const Program& program, const Metadata& origin) const {
    if (!readsText(program)) {
      if (!tokenizer_.empty())
        throw InputError(fmt::format(
            "--tokenizer needs a model that continues text, which '{}' does not", file_));
      return {program.inputs(), rangesOf(program)};
    }
    const Metadata metadata = program.metadata();
    const int64_t vocabulary = vocabularyOf(program);
    MaybeTokenizer tokenizer =
        reconcile(loadTokenizer(tokenizer_), Tokenizer::storedIn(metadata), "the program");
    tokenizer = reconcile(tokenizer, Tokenizer::storedIn(origin), "the checkpoint");
    checkFitsWeights(tokenizer, origin, vocabulary);
    const std::string fault = tokenizerFaultIn(origin.empty() ? metadata : origin);
    return ModelInputs::of({program, vocabulary, tokenizer, tokenizer ? "" : fault});
  }

  void checkWeights(const Metadata& program, const Metadata& origin) const {
    const std::string& weights = run_.checkpoints.weights;
    if (weights.empty() && origin.empty() && program.contains(kNeedsWeightsKey))
      throw InputError(fmt::format("'{}' holds no weights; add --weights '{}', or compile it with "
                                   "--from-scratch",
                                   file_, program.at(kNeedsWeightsKey)));
    if (!weights.empty() && isPretrainedFolder(weights) && modelIn(origin))
      checkFolderFits(origin, program);
  }

  Program load() const {
    const Program program = Program::load(file_);
    if (program.ranks() != rankCount())
      throw InputError(fmt::format("'{0}' was compiled for --ranks {1}, but runs on {2}; start it "
                                   "with `mpirun -n {1}`, or compile it for --ranks {2}",
                                   file_, program.ranks(), rankCount()));
    return program;
  }

  std::string file_;
  std::string tokenizer_;
  RunFlags run_;
  bool json_ = false;
};

} // namespace

} // namespace ingot::cli

int main(int argc, char** argv) {
  using namespace ingot::cli;
  return exitStatusOf("ingot-run", [&] {
    const NamedCommand tool = {"ingot-run", "Trains from a compiled program.",
                               std::make_unique<RunProgram>()};
    if (const Command* command = parseCommandLine(argc, argv, tool, kCompilerFlags))
      command->run();
  });
}
