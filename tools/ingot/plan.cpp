// `ingot plan`

#include "tools/cli/json.h"
#include "tools/cli/run_flags.h"
#include "tools/ingot/commands.h"
#include "tools/ingot/model.h"

#include <fmt/core.h>
#include <ingot/inspect.h>

namespace ingot::cli {

namespace {

void printText(const Plan& plan) {
  const auto row = [](std::string_view label, const auto& value) {
    fmt::print("{:<17}{}\n", label, value);
  };
  row("parameters", plan.parameters);
  row("peak memory", formatBytes(plan.peakBytes));
  row("  state", formatBytes(plan.stateBytes));
  row("  activations", formatBytes(plan.activationBytes));
  row("kernels", plan.kernels);
  row("launches a step", plan.launches);
  row("flops a step", fmt::format("{:.3g}", static_cast<double>(plan.flops)));
  if (const auto& roofline = plan.roofline) {
    row("bytes a step", formatBytes(plan.bytesMoved));
    row("roofline", fmt::format("{:.3g} ms a step (an estimate from the peak rates of the {})",
                                roofline->milliseconds, roofline->gpu));
  }
}

void printJson(const Plan& plan) {
  JsonObject object;
  object.number("parameters", plan.parameters)
      .number("peak_bytes", plan.peakBytes)
      .number("state_bytes", plan.stateBytes)
      .number("activation_bytes", plan.activationBytes)
      .number("kernels", plan.kernels)
      .number("launches", plan.launches)
      .number("flops", plan.flops);
  if (const auto& roofline = plan.roofline)
    object.number("bytes_moved", plan.bytesMoved)
        .number("roofline_estimate_ms", roofline->milliseconds)
        .string("roofline_gpu", roofline->gpu);
  object.print();
}

class ShowPlan final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    return {jsonFlag(json_), model_.group(), model_.sharding.group(), step_.group()};
  }

  void run() const override {
    const Program program = compileTraining(*model_.model(), model_.optionsAhead(step_, "plan"));
    const int microBatches = step_.microBatchesOn(inspect(program).dataRanks);
    const Plan plan = program.plan({.threads = step_.threads, .microBatches = microBatches});
    if (json_)
      printJson(plan);
    else
      printText(plan);
  }

private:
  ModelFlags model_;
  StepFlags step_;
  bool json_ = false;
};

} // namespace

std::unique_ptr<Command> planCommand() { return std::make_unique<ShowPlan>(); }

} // namespace ingot::cli
