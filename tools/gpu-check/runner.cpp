// Runs the check's programs on the GPU. It links only the runtime.
//
//   gpu-check-runner describe
//   gpu-check-runner compare TEXT PROGRAM...   each against the .expected file beside it
//   gpu-check-runner time PROGRAM STEPS

#include "runtime/cuda/context.h"
#include "tests/support/tolerance.h"
#include "tools/gpu-check/observation.h"
#include "tools/gpu-check/timing.h"

#include <fmt/core.h>
#include <ingot/error.h>

#include <span>

namespace {

using namespace ingot;
using namespace ingot::gpu_check;
using std::filesystem::path;

double worstGradientError(const Observation& actual, const Observation& expected) {
  std::vector<double> norms;
  norms.reserve(expected.gradients.size());
  for (const std::vector<float>& gradient : expected.gradients)
    norms.push_back(test::norm(gradient));
  double worst = 0;
  for (size_t i = 0; i < expected.gradients.size(); ++i)
    worst = std::max(worst, test::gradientError(actual.gradients.at(i), expected.gradients[i],
                                                test::norm(norms)));
  return worst;
}

/// Prints a row of a Markdown table.
bool compare(const path& file, const path& text) {
  const Program program = Program::load(file);
  const auto [regimen, tolerance, expected] =
      Expectation::load(path(file).replace_extension(".expected"));
  const Observation actual = observe(program, regimen, text);
  const bool repeats = observe(program, regimen, text) == actual;
  const double lossError = test::relativeError(actual.losses, expected.losses);
  const double gradientError = worstGradientError(actual, expected);
  const bool passes = repeats && lossError <= tolerance && gradientError <= tolerance;
  fmt::print("| {} | {} | {:.4f} to {:.4f} | {:.1e} | {:.1e} | {:.1e} | {} |\n",
             file.stem().string(), passes ? "passed" : "FAILED", actual.losses.front(),
             actual.losses.back(), lossError, gradientError, tolerance, repeats ? "yes" : "NO");
  return passes;
}

bool compareAll(std::span<const std::string> files, const path& text) {
  fmt::print("| Program | Result | Loss | Losses' error | Worst gradient's error | Tolerance | "
             "Same bits twice |\n|---|---|---|---|---|---|---|\n");
  bool allPass = true;
  for (const path file : files) {
    try {
      allPass &= compare(file, text);
    } catch (const Error& error) {
      fmt::print("| {} | FAILED: {} |\n", file.stem().string(), error.what());
      allPass = false;
    }
    // What is done must survive a kill at the time limit.
    std::fflush(stdout);
  }
  return allPass;
}

bool run(std::span<const std::string> arguments) {
  if (arguments.size() == 1 && arguments[0] == "describe") {
    const cuda::GpuInfo gpu = cuda::GpuInfo::find();
    fmt::print("{}, compute capability {}.{}\n", gpu.name, gpu.capability / 10,
               gpu.capability % 10);
    return true;
  }
  if (arguments.size() > 2 && arguments[0] == "compare")
    return compareAll(arguments.subspan(2), arguments[1]);
  if (arguments.size() == 3 && arguments[0] == "time") {
    printTimes(Program::load(arguments[1]), std::stoll(arguments[2]));
    return true;
  }
  throw InputError("usage: describe | compare TEXT PROGRAM... | time PROGRAM STEPS");
}

} // namespace

int main(int argc, char** argv) try {
  return run(std::vector<std::string>(argv + 1, argv + argc)) ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "gpu-check-runner: {}\n", error.what());
  return 1;
}
