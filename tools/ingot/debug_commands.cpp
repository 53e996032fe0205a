// `ingot blame`, `doctor` and `report`

#include "runtime/base/element_types.h"
#include "runtime/base/refuse.h"
#include "tools/ingot/commands.h"
#include "tools/shared/results.h"

#include <ingot/debug.h>
#include <ingot/models/commands.h>
#include <ingot/report.h>

#include <array>

namespace ingot::cli {

namespace {

JsonOutput toJson(const std::optional<Blame>& found) {
  constexpr std::array kPhases = {"forward", "backward", "update"};
  if (!found)
    return JsonOutput::object();
  return {{"op", printable(found->op)},
          {"file", printable(found->file)},
          {"line", found->line},
          {"path", printable(found->path)},
          {"phase", kPhases.at(static_cast<size_t>(found->phase))},
          {"step", found->step},
          {"micro_batch", found->microBatch},
          {"rank", found->rank},
          {"loss_scale", found->lossScale},
          {"fp32", found->fp32}};
}

JsonOutput toJson(const Diagnosis& diagnosis) {
  JsonOutput layers = JsonOutput::array();
  for (const LayerHealth& layer : diagnosis.layers)
    layers.push_back({{"name", printable(layer.name)},
                      {"error", layer.error},
                      {"added_error", layer.addedError},
                      {"gradient_error", layer.gradientError},
                      {"largest", layer.largest},
                      {"overflows", layer.overflows},
                      {"flushed", layer.flushed}});
  return {{"precision", precisionName(diagnosis.precision)},
          {"loss_scale", diagnosis.lossScale},
          {"loss", shortest(diagnosis.loss)},
          {"fp32_loss", shortest(diagnosis.fp32Loss)},
          {"layers", layers}};
}

std::string toText(const Diagnosis& diagnosis, size_t rows) {
  std::string text =
      fmt::format("loss {:.6f} in {} at the loss scale {}, and {:.6f} in fp32\n\n", diagnosis.loss,
                  precisionName(diagnosis.precision), diagnosis.lossScale, diagnosis.fp32Loss);
  text += "overflows  flushed  added error     error  of gradients   largest  layer\n";
  const size_t all = diagnosis.layers.size();
  const size_t shown = rows == 0 ? all : std::min(rows, all);
  for (const LayerHealth& layer : std::span(diagnosis.layers).first(shown))
    text += fmt::format("{:9}  {:6.2f}%  {:11.1e}  {:8.1e}  {:12.1e}  {:8.3g}  {}\n",
                        layer.overflows, 100 * layer.flushed, layer.addedError, layer.error,
                        layer.gradientError, layer.largest, layer.name);
  if (shown < all)
    text += fmt::format("and {} more; --rows 0 shows all\n", all - shown);
  return text;
}

} // namespace

void runBlame(Flags& flags) {
  if (flags.input.empty())
    refuse("no step given; a run saves one with --replay, or ingot-run when it diverges");
  Replay replay = Replay::load(flags.input, flags.options.trainer.timeoutSeconds);
  replay.threads = flags.options.trainer.threads;
  const std::optional<Blame> found = blame(replay, {.findCure = flags.findCure});
  printResults(flags, toJson(found), toString(found) + '\n');
}

void runDoctor(Flags& flags) {
  if (!flags.options.has("--precision"))
    flags.options.set("--precision", "f16");
  if (flags.options.compile.precision == f32)
    refuse("--precision must be fp8, f16 or bf16, to be compared with fp32");
  flags.options.data.valFraction = 0;
  models::ModelRun run(flags.model, flags.options);
  const Trainer trainer = run.start();
  const Diagnosis diagnosis = diagnose(run.nextStep(trainer));
  printResults(flags, toJson(diagnosis), toText(diagnosis, flags.rows));
}

void runReport(Flags& flags) {
  if (flags.logs.empty() || flags.output.empty())
    refuse("name a log and a page to write: ingot report log.jsonl -o run.html");
  if (flags.logs.size() > 1 && !flags.reportProgram.empty())
    refuse("--program is for the report of one run; leave it out to compare several");
  std::vector<Report> runs;
  runs.reserve(flags.logs.size());
  for (const std::string& log : flags.logs)
    runs.push_back({.title = log, .history = History::ofLog(log)});
  if (runs.size() > 1)
    return writeComparison(runs, flags.output);
  if (!flags.reportProgram.empty())
    runs.front().program = Program::load(flags.reportProgram);
  writeReport(runs.front(), flags.output);
}

} // namespace ingot::cli
