#include "tools/ingot/model_run.h"

#include "tools/ingot/compiler_memory.h"
#include "tools/shared/note.h"

#include <chrono>

namespace ingot::cli {

namespace {

RunFlags withWeightsOf(const ModelChoice& choice, RunFlags flags) {
  together([&] { flags.checkpoints.weights = choice.weights(flags.checkpoints.weights); },
           flags.timeout);
  return flags;
}

} // namespace

ModelRun::ModelRun(const ModelFlags& modelFlags, const RunFlags& runFlags,
                   const std::function<void(const Model&)>& check)
    : run(withWeightsOf(modelFlags.choice, runFlags)) {
  run.locally([&] {
    model = modelFlags.choice.model(run.origin());
    if (check)
      check(*model);
    options = modelFlags.withSettingsOf(run.isResumed() ? run.origin() : Metadata())
                  .options(run.flags().step);
    checkModelFits(*model, options);
    model->packsDocuments |= model->isLanguageModel() && run.flags().data.holdsDocuments();
  });
  run.open(model->inputs());
}

Trainer ModelRun::makeTrainer() {
  const auto start = std::chrono::steady_clock::now();
  std::optional<Program> program;
  run.locally([&] { program = compileTraining(*model, options); });
  const std::chrono::duration<double> compileTime = std::chrono::steady_clock::now() - start;
  releaseCompilerMemory();
  Trainer trainer = run.makeTrainer(program.value());
  note("{}: {} parameters, compiled in {:.1f} s, {} of memory", model->name,
       trainer.program().plan().parameters, compileTime.count(),
       formatBytes(trainer.allocatedBytes()));
  return trainer;
}

} // namespace ingot::cli
