// `ingot train`

#include "tools/cli/json.h"
#include "tools/cli/note.h"
#include "tools/cli/results.h"
#include "tools/cli/run.h"
#include "tools/ingot/commands.h"
#include "tools/ingot/model.h"
#include "tools/ingot/sampling.h"

#include <chrono>

namespace ingot::cli {

namespace {

class Train final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    std::vector<FlagGroup> groups = run_.groups();
    groups.insert(groups.begin(), {jsonFlag(json_), model_.group(), model_.sharding.group()});
    groups.push_back(
        sample_.group({"--sample", "N", "Prints N tokens from the model after training",
                       whole(sample_.tokens, 0)}));
    return groups;
  }

  void run() const override {
    RunFlags flags = run_;
    together([&] { flags.checkpoints.weights = model_.choice.weights(run_.checkpoints.weights); },
             run_.timeout);
    Run run(flags);
    const StepFlags& step = run.flags().step;
    std::unique_ptr<Model> model;
    CompileOptions options;
    run.locally([&] {
      model = model_.choice.model(run.origin());
      sample_.check(*model);
      options = model_.options(step);
      checkModelFits(*model, options);
      model->packsDocuments |= model->isLanguageModel() && run.flags().data.holdsDocuments();
    });
    run.open(model->inputs());

    const auto start = std::chrono::steady_clock::now();
    std::optional<Program> program;
    run.locally([&] { program = compileTraining(*model, options); });
    const std::chrono::duration<double> compileTime = std::chrono::steady_clock::now() - start;
    Trainer trainer = run.makeTrainer(program.value());
    note("{}: {} parameters, compiled in {:.1f} s, {} of memory", model->name,
         trainer.program().plan().parameters, compileTime.count(),
         formatBytes(trainer.allocatedBytes()));

    const TrainResult result = run.train(trainer);
    run.reportProfile(trainer, json_);
    std::optional<std::string> sample;
    if (sample_.tokens > 0) {
      // The flags that shape a training step's plan do not apply.
      const CompileOptions plain = {.precision = options.precision,
                                    .device = options.device,
                                    .arch = options.arch,
                                    .fusion = options.fusion};
      sample_.shorten(*model);
      Trainer sampler(compileSampling(*model, plain), {.threads = step.threads});
      sampler.copyParameters(trainer);
      sample = sampleText(sampler, sample_, model->tokenizer, trainer.seed());
    }
    printResults(result, trainer, json_, sample);
  }

private:
  ModelFlags model_;
  RunFlags run_;
  SampleFlags sample_;
  bool json_ = false;
};

} // namespace

std::unique_ptr<Command> trainCommand() { return std::make_unique<Train>(); }

} // namespace ingot::cli
