// `ingot train`, `eval`, `generate` and `export`

#include "runtime/base/refuse.h"
#include "tools/ingot/commands.h"
#include "tools/shared/progress.h"
#include "tools/shared/results.h"
#include "tools/shared/training.h"

#include <ingot/models/commands.h>

#include <cmath>
#include <cstdio>
#include <utility>

namespace ingot::cli {

void runTrain(Flags& flags) {
  models::ModelRun run(flags.model, prepareRun(flags));
  Trainer trainer = run.start();
  trainAndPrint(run, trainer, flags, [&] { return run.sample(trainer); });
}

void runEval(Flags& flags) {
  Progress progress(/*steps=*/0);
  flags.options.train.onValidationBatch = std::bind_front(&Progress::showEvaluating, &progress);
  const models::EvaluationResult result = models::evaluate(flags.model, flags.options);
  progress.show(result);
  JsonOutput json = {{"loss", result.loss}, {"tokens", result.tokens}};
  if (result.accuracy)
    json["accuracy"] = *result.accuracy;
  if (result.window)
    json["seq"] = *result.window;
  printResults(flags, json,
               fmt::format("loss {:.4f} on {} {}{}\n", result.loss, result.tokens, result.unit,
                           result.window ? fmt::format(", in windows of {}", *result.window) : ""));
  if (!std::isfinite(result.loss))
    throw Error("the loss is not finite; try --precision f32, or an earlier checkpoint");
}

void runGenerate(Flags& flags) {
  // The prompt waits for the first piece, so that a refusal leaves stdout empty.
  std::string unprinted = flags.options.chat ? "" : flags.options.prompt;
  if (!flags.json)
    flags.options.sample.onText = [&](size_t /*prompt*/, std::string_view piece) {
      printResults(flags, {}, std::exchange(unprinted, {}).append(piece));
      std::fflush(stdout);
    };
  const std::string sample = printable(models::generate(flags.model, flags.options));
  printResults(flags, {{"sample", sample}}, unprinted + '\n');
}

void runExport(Flags& flags) {
  if (flags.output.empty())
    refuse("-o is missing; name the folder to write, such as -o my-model");
  if (speaksForJob())
    models::exportModel(flags.model, flags.options, flags.output, flags.exportType,
                        flags.exportsAdapter);
}

} // namespace ingot::cli
