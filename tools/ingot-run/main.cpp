// `ingot-run`: trains from a compiled program, with nothing but the runtime.

#include "tools/cli/command_line.h"
#include "tools/cli/exit_status.h"
#include "tools/cli/json.h"
#include "tools/cli/model_metadata.h"
#include "tools/cli/note.h"
#include "tools/cli/results.h"
#include "tools/cli/run.h"

#include <fmt/core.h>
#include <ingot/inspect.h>

#include <algorithm>
#include <set>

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
                                                 "--device",
                                                 "--arch",
                                                 "--recompute",
                                                 "--memory-budget",
                                                 "--offload",
                                                 "--host-arch",
                                                 "--fusion",
                                                 "--dump-ir",
                                                 "--ranks",
                                                 "--zero",
                                                 "--tensor-parallel",
                                                 "--sequence-parallel",
                                                 "--expert-parallel",
                                                 "--reduction",
                                                 "--bucket-size",
                                                 "-o"};

/// The tokens that a program of anyone's making knows. Refuses one that text cannot train.
int64_t vocabularyOf(const Program& program, const std::string& file) {
  if (program.steps().empty())
    throw InputError(fmt::format("'{}' has no training step, only outputs", file));
  std::set<std::string> names;
  for (const TensorInfo& input : program.inputs())
    names.insert(input.name);
  names.erase("documents");
  if (names != std::set<std::string>{"ids", "labels"})
    throw InputError(fmt::format("the inputs of '{}' are not a language model's 'ids' and "
                                 "'labels'; feed it your own data through the C or C++ API",
                                 file));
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

  void run() const override {
    if (file_.empty())
      throw InputError("no program given; make one with `ingot compile -o step.ingot`");
    std::optional<Program> loaded;
    together([&] { loaded = load(); }, run_.timeout);
    const Program& program = loaded.value();
    const int64_t vocabulary = vocabularyOf(program, file_);

    Run run(run_);
    const Metadata metadata = program.metadata();
    MaybeTokenizer tokenizer;
    run.locally([&] {
      checkWeights(metadata, run.origin());
      tokenizer =
          reconcile(loadTokenizer(tokenizer_), Tokenizer::storedIn(metadata), "the program");
      tokenizer = reconcile(tokenizer, Tokenizer::storedIn(run.origin()), "the checkpoint");
      checkFits(tokenizer, vocabulary);
    });
    const std::string fault = tokenizerFaultIn(run.origin().empty() ? metadata : run.origin());
    run.open(program, vocabulary, tokenizer, tokenizer ? "" : fault);
    Trainer trainer = run.makeTrainer(program);
    note("{}: {} parameters, {} of memory", file_, program.plan().parameters,
         formatBytes(trainer.allocatedBytes()));
    const TrainResult result = run.train(trainer);
    run.reportProfile(trainer, json_);
    printResults(result, trainer, json_);
  }

private:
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
    refuseToOverwrite(run_.log, file_, "the program");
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
