#include "tools/shared/results.h"

#include "tools/shared/json.h"
#include "tools/shared/note.h"

#include <fmt/core.h>
#include <ingot/open_data.h>

#include <cmath>

namespace ingot::cli {

namespace {

/// Not so for a run that resumed at its end.
bool hasStepped(const TrainResult& result) { return result.lastStep.step > 0; }

void printText(const TrainResult& result, std::string_view unit,
               const std::optional<std::string>& sample) {
  if (const auto& validation = result.validation)
    fmt::print("validation loss {:.4f} on {} {}\n", validation->loss, validation->tokens, unit);
  else if (hasStepped(result))
    fmt::print("training loss {:.4f} at step {}\n", result.lastStep.loss, result.lastStep.step);
  if (sample)
    fmt::print("\n{}\n", *sample);
}

JsonOutput toJson(const TrainResult& result, const Trainer& trainer,
                  const std::optional<std::string>& sample) {
  JsonOutput object = {{"steps", trainer.stepsRun()},
                       {"loss", shortest(hasStepped(result) ? result.lastStep.loss : NAN)},
                       {"allocated_bytes", trainer.allocatedBytes()}};
  if (const auto& validation = result.validation)
    object.update({{"val_loss", validation->loss}, {"val_tokens", validation->tokens}});
  if (sample)
    object["sample"] = *sample;
  return object;
}

} // namespace

void printResults(const TrainResult& result, const Trainer& trainer, bool json,
                  const std::optional<std::string>& sample) {
  if (!isSpeaker())
    return;
  if (json)
    printJson(toJson(result, trainer, sample));
  else
    printText(result, unitOf(trainer.program()), sample);
}

} // namespace ingot::cli
