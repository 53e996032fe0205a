// `ingot train`

#include "tools/ingot/commands.h"
#include "tools/ingot/model_run.h"
#include "tools/ingot/sampling.h"
#include "tools/shared/json.h"
#include "tools/shared/results.h"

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

  std::optional<double> rankTimeout() const override { return run_.timeout; }

  void run() const override {
    ModelRun started(model_, run_, [&](const Model& model) { sample_.check(model); });
    // Only the data tells whether a model without a tokenizer learns bytes.
    started.model->tokenizerFault = started.run.tokenizerFault();
    started.run.locally([&] { sample_.check(*started.model); });
    Trainer trainer = started.makeTrainer();
    auto& [run, model, options] = started;
    const TrainResult result = run.train(trainer, model->name, describeFault);
    run.printProfile(json_);
    std::optional<std::string> sample;
    if (sample_.tokens > 0) {
      // The flags that shape a training step's plan do not apply, and an fp32 region may lie
      // in what only training computes.
      const CompileOptions plain = {.precision = options.fp32.empty() ? options.precision : f32,
                                    .device = options.device,
                                    .arch = options.arch,
                                    .fusion = options.fusion,
                                    .frozen = model->lora ? options.frozen : Frozen::asRead};
      sample_.setWindow(*model);
      Trainer sampler(compileSampling(*model, plain),
                      {.threads = run.flags().step.threads, .keepOriginals = false});
      sampler.copyParameters(trainer);
      sample = sampleText(sampler, sample_, *model, trainer.seed());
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
