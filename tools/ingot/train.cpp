// `ingot train`

#include "tools/ingot/commands.h"
#include "tools/ingot/json.h"
#include "tools/ingot/model.h"
#include "tools/ingot/run.h"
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
    groups.insert(groups.begin(), {jsonFlag(json_), model_.group()});
    groups.push_back(sample_.group());
    return groups;
  }

  void run() const override {
    const models::GptConfig config = model_.config();
    sample_.check(config.vocab);
    checkModelFits(config);
    Run run(run_, {config.batch, config.seq}, config.vocab);

    const auto start = std::chrono::steady_clock::now();
    const Program program = compileTraining(config, options());
    const std::chrono::duration<double> compileTime = std::chrono::steady_clock::now() - start;
    Trainer trainer = run.makeTrainer(program);
    fmt::print(stderr, "{}: {} parameters, compiled in {:.1f} s, {} of memory\n", model_.preset,
               program.plan().parameters, compileTime.count(),
               formatBytes(trainer.allocatedBytes()));

    const TrainResult result = run.train(trainer);
    if (json_)
      printJson(result, trainer, config);
    else
      printText(result, trainer, config);
  }

private:
  CompileOptions options() const {
    return model_.options(run_.step.threads, run_.step.asksForLossScaling());
  }

  std::string sampleFrom(const Trainer& trained, const models::GptConfig& config) const {
    Trainer sampler(compileSampling(config, options()), {.threads = run_.step.threads});
    sampler.copyParameters(trained);
    return sampleText(sampler, sample_, run_.seed);
  }

  void printText(const TrainResult& result, const Trainer& trainer,
                 const models::GptConfig& config) const {
    if (const auto& validation = result.validation)
      fmt::print("validation loss {:.4f} on {} tokens\n", validation->loss, validation->tokens);
    else
      fmt::print("training loss {:.4f} at step {}\n", result.lastStep.loss, result.lastStep.step);
    if (sample_.bytes > 0)
      fmt::print("\n{}\n", sampleFrom(trainer, config));
  }

  void printJson(const TrainResult& result, const Trainer& trainer,
                 const models::GptConfig& config) const {
    JsonObject object;
    object.number("steps", result.lastStep.step)
        .number("loss", result.lastStep.loss)
        .number("allocated_bytes", trainer.allocatedBytes());
    if (const auto& validation = result.validation)
      object.number("val_loss", validation->loss).number("val_tokens", validation->tokens);
    if (sample_.bytes > 0)
      object.string("sample", sampleFrom(trainer, config));
    object.print();
  }

  ModelFlags model_;
  RunFlags run_;
  SampleFlags sample_;
  bool json_ = false;
};

} // namespace

std::unique_ptr<Command> trainCommand() { return std::make_unique<Train>(); }

} // namespace ingot::cli
