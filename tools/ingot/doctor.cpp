// `ingot doctor`

#include "runtime/base/unicode.h"
#include "tools/ingot/commands.h"
#include "tools/ingot/model_run.h"
#include "tools/shared/json.h"
#include "tools/shared/note.h"

#include <ingot/debug.h>

namespace ingot::cli {

namespace {

constexpr size_t kDefaultRows = 20;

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
  return {{"precision", toString(diagnosis.precision)},
          {"loss_scale", diagnosis.lossScale},
          {"loss", shortest(diagnosis.loss)},
          {"fp32_loss", shortest(diagnosis.fp32Loss)},
          {"layers", layers}};
}

void printTable(const Diagnosis& diagnosis, size_t rows) {
  fmt::print("loss {:.6f} in {} at the loss scale {}, and {:.6f} in fp32\n\n", diagnosis.loss,
             toString(diagnosis.precision), diagnosis.lossScale, diagnosis.fp32Loss);
  fmt::print("overflows  flushed  added error     error  of gradients   largest  layer\n");
  const size_t all = diagnosis.layers.size();
  const size_t shown = rows == 0 ? all : std::min(rows, all);
  for (const LayerHealth& layer : std::span(diagnosis.layers).first(shown))
    fmt::print("{:9}  {:6.2f}%  {:11.1e}  {:8.1e}  {:12.1e}  {:8.3g}  {}\n", layer.overflows,
               100 * layer.flushed, layer.addedError, layer.error, layer.gradientError,
               layer.largest, printable(layer.name));
  if (shown < all)
    fmt::print("and {} more; --rows 0 shows all\n", all - shown);
}

class Doctor final : public Command {
public:
  Doctor() { model_.precision = f16; }

  std::vector<FlagGroup> flags() override {
    const Flag rows = {"--rows", "N",
                       fmt::format("Layers to show, or 0 for all (default: {})", kDefaultRows),
                       whole(rows_, 0)};
    return {jsonFlag(json_),
            model_.group(),
            model_.sharding.group(),
            {"Run",
             {weightsFlag(run_.checkpoints.weights), dataFlag(run_.data), rows, seedFlag(run_.seed),
              timeoutFlag(run_.timeout)}},
            run_.step.group()};
  }

  void run() const override {
    if (model_.precision == f32)
      throw InputError("--precision must be f16 or bf16, to be compared with fp32");
    RunFlags flags = run_;
    flags.data.valFraction = 0;
    ModelRun started(model_, flags);
    const Trainer trainer = started.makeTrainer();
    Replay replay = started.run.nextStep(trainer);
    replay.threads = flags.step.threads;
    const Diagnosis diagnosis = diagnose(replay);
    if (!isSpeaker())
      return;
    if (json_)
      printJson(toJson(diagnosis));
    else
      printTable(diagnosis, rows_);
  }

private:
  ModelFlags model_;
  RunFlags run_;
  size_t rows_ = kDefaultRows;
  bool json_ = false;
};

} // namespace

std::unique_ptr<Command> doctorCommand() { return std::make_unique<Doctor>(); }

} // namespace ingot::cli
