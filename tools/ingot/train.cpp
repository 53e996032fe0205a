// `ingot train`

#include "tools/cli/json.h"
#include "tools/cli/results.h"
#include "tools/cli/run.h"
#include "tools/ingot/commands.h"
#include "tools/ingot/model.h"
#include "tools/ingot/sampling.h"

#include <fmt/core.h>

#include <chrono>
#include <cstdio>

namespace ingot::cli {

namespace {

class Train final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    std::vector<FlagGroup> groups = run_.groups();
    groups.insert(groups.begin(), {jsonFlag(json_), model_.group(), model_.sharding.group()});
    groups.push_back(sample_.group());
    return groups;
  }

  void run() const override {
    const std::unique_ptr<Model> model = model_.model();
    const CompileOptions options = model_.options(run_.step);
    sample_.check(model->vocabulary());
    checkModelFits(*model, options);
    Run run(run_, model->shape(), model->vocabulary());

    const auto start = std::chrono::steady_clock::now();
    const Program program = compileTraining(*model, options);
    const std::chrono::duration<double> compileTime = std::chrono::steady_clock::now() - start;
    Trainer trainer = run.makeTrainer(program);
    fmt::print(stderr, "{}: {} parameters, compiled in {:.1f} s, {} of memory\n", model->name,
               program.plan().parameters, compileTime.count(),
               formatBytes(trainer.allocatedBytes()));

    const TrainResult result = run.train(trainer);
    std::optional<std::string> sample;
    if (sample_.bytes > 0) {
      Trainer sampler(compileSampling(*model, options), {.threads = run_.step.threads});
      sampler.copyParameters(trainer);
      sample = sampleText(sampler, sample_, run_.seed);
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
