#include "tools/gpu-check/timing.h"

#include "runtime/cuda/gpu.h"
#include "runtime/executor.h"
#include "runtime/feeds.h"
#include "runtime/program/reader.h"

#include <fmt/format.h>
#include <ingot/runtime.h>

#include <map>

namespace ingot::gpu_check {

namespace {

struct KernelTime {
  int launches = 0;
  double milliseconds = 0;
};

std::map<std::string, KernelTime> timeKernels(const Program& program, const Batch& batch) {
  const Executor executor(program, /*seed=*/0, /*threads=*/0);
  auto& gpu = dynamic_cast<cuda::Gpu&>(executor.device());
  const format::Step& step = *executor.program().steps()->Get(0);
  const auto timeStep = [&] {
    std::map<std::string, KernelTime> kernels;
    for (const int index : {step.count(), step.accumulate(), step.apply()}) {
      if (index < 0)
        continue;
      const format::Entry& entry = *executor.program().entries()->Get(index);
      for (const format::Tensor* input : items(entry.inputs()))
        gpu.upload(*input->buffer(), findFeed(batch, text(input->name()))->bytes);
      for (const auto& [name, milliseconds] : gpu.timeCommands(entry)) {
        ++kernels[name].launches;
        kernels[name].milliseconds += milliseconds;
      }
    }
    return kernels;
  };
  timeStep(); // warms up
  return timeStep();
}

} // namespace

void printTimes(const Program& program, int64_t steps) {
  // The labels' classes are the rows of the tied embedding.
  const format::Tensor& tokens = *findState(rootOf(program), "tokens/weight")->tensor();
  const RandomTokens data(program, tokens.shape()->Get(0));
  std::vector<double> times;
  {
    Trainer trainer(program);
    const auto record = [&](const StepReport& report) {
      // It would flatter the time.
      if (report.skipped)
        throw Error(fmt::format("step {} was skipped: its gradients are not finite", report.step));
      times.push_back(report.milliseconds);
    };
    train(trainer, data, {.steps = steps, .onStep = record});
  }

  std::vector<std::string> kernels;
  for (const auto& [name, time] : timeKernels(program, *data.begin()))
    kernels.push_back(fmt::format(R"({{"name":"{}","launches":{},"ms":{}}})", name, time.launches,
                                  time.milliseconds));
  const Plan plan = program.plan();
  fmt::print(R"({{"step_ms":[{}],"peak_bytes":{},"roofline_estimate_ms":{},"roofline_gpu":"{}",)"
             R"("kernels":[{}]}})"
             "\n",
             fmt::join(times, ","), plan.peakBytes, plan.roofline->milliseconds, plan.roofline->gpu,
             fmt::join(kernels, ","));
}

} // namespace ingot::gpu_check
