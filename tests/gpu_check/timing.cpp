#include "tests/gpu_check/timing.h"

#include "runtime/base/json.h"
#include "runtime/program/reader.h"

#include <fmt/format.h>
#include <ingot/profile.h>
#include <ingot/runtime.h>

namespace ingot::gpu_check {

void printTimes(const Program& program, int64_t steps, const TrainerOptions& options) {
  // The labels' classes are the rows of the tied embedding.
  const format::Tensor& tokens = *findState(rootOf(program), "tokens/weight")->tensor();
  const RandomTokens data(program, tokens.shape()->Get(0));
  Trainer trainer(program, options);
  std::vector<double> times;
  const auto record = [&](const StepReport& report) {
    // It would flatter the time.
    if (report.skipped)
      throw Error(fmt::format("step {} was skipped: its gradients are not finite", report.step));
    times.push_back(report.milliseconds);
  };
  train(trainer, data, {.steps = steps, .onStep = record});

  trainer.startProfile(/*tracedSteps=*/0);
  train(trainer, data, {.steps = steps + 2});
  JsonOutput kernels = JsonOutput::array();
  for (const ProfileRow& row : trainer.stopProfile().kernels)
    kernels.push_back(
        {{"name", fmt::format("{} {}, {}", row.kernel, row.shape, toString(row.part))},
         {"launches", row.cost.launches},
         {"ms", row.cost.milliseconds},
         {"flops", row.cost.flops},
         {"bytes", row.cost.bytes}});
  const Plan plan = program.plan();
  fmt::print("{}", jsonLine({{"step_ms", times},
                             {"peak_bytes", plan.peakBytes},
                             {"roofline_estimate_ms", plan.roofline->milliseconds},
                             {"roofline_gpu", plan.roofline->gpu},
                             {"kernels", kernels}}));
}

} // namespace ingot::gpu_check
