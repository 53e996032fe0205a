// Runs the check's programs on the GPU. It links only the runtime.
//
//   gpu-check-runner describe
//   gpu-check-runner compare TEXT PROGRAM...   each against the .expected file beside it, or else
//                                              against the .twin program there
//   gpu-check-runner plans TEXT PROGRAM...     each NAME.PLAN.ingot against conformance/NAME.ingot
//   gpu-check-runner time PROGRAM STEPS        as JSON
//   gpu-check-runner replace IN OUT STEM...    a program with other kernels; see replace.h
//   gpu-check-runner gpus                      how many there are
//   gpu-check-runner collectives               alone, or under mpirun with a rank for each GPU
//
// After --tune, `compare` and `time` take the fastest kernels that are admitted.

#include "runtime/cuda/context.h"
#include "runtime/ranks/world.h"
#include "tests/gpu_check/observation.h"
#include "tests/gpu_check/replace.h"
#include "tests/gpu_check/timing.h"
#include "tests/ranks/collective_case.h"
#include "tests/support/tolerance.h"

#include <fmt/core.h>
#include <ingot/error.h>
#include <ingot/warnings.h>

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

/// A model too large for the CPU has a twin in f32, which uses no tensor core.
Expectation expectationOf(const path& file, const path& text) {
  const path twin = path(file).replace_extension(".twin");
  if (!std::filesystem::exists(twin))
    return Expectation::load(path(file).replace_extension(".expected"));
  const Regimen regimen = {.microBatches = 1};
  const DType coarsest = file.stem().string().ends_with("fp8") ? DType::e5m2 : bf16;
  return {regimen, toleranceOf(coarsest), observe(Program::load(twin), regimen, text)};
}

/// Prints a row of a Markdown table.
bool compare(const path& file, const path& text, const TrainerOptions& options) {
  const Program program = Program::load(file);
  const auto [regimen, tolerance, expected] = expectationOf(file, text);
  const Observation actual = observe(program, regimen, text, options);
  const bool repeats = observe(program, regimen, text, options) == actual;
  const double lossError = test::relativeError(actual.losses, expected.losses);
  const double gradientError = worstGradientError(actual, expected);
  const bool passes = repeats && lossError <= tolerance && gradientError <= tolerance;
  fmt::print("| {} | {} | {:.4f} to {:.4f} | {:.1e} | {:.1e} | {:.1e} | {} |\n",
             file.stem().string(), passes ? "passed" : "FAILED", actual.losses.front(),
             actual.losses.back(), lossError, gradientError, tolerance, repeats ? "yes" : "NO");
  return passes;
}

bool compareAll(std::span<const std::string> files, const path& text,
                const TrainerOptions& options) {
  fmt::print("| Program | Result | Loss | Losses' error | Worst gradient's error | Tolerance | "
             "Same bits twice |\n|---|---|---|---|---|---|---|\n");
  bool allPass = true;
  for (const path file : files) {
    try {
      allPass &= compare(file, text, options);
    } catch (const Error& error) {
      fmt::print("| {} | FAILED: {} |\n", file.stem().string(), error.what());
      allPass = false;
    }
    // What is done must survive a kill at the time limit.
    std::fflush(stdout);
  }
  return allPass;
}

bool comparePlans(std::span<const std::string> files, const path& text) {
  fmt::print("| Program | On the host | Same bits as under the default plan |\n|---|---|---|\n");
  bool allPass = true;
  for (const path file : files) {
    const Program program = Program::load(file);
    const Program plain = Program::load(file.parent_path() / "../conformance" /
                                        file.stem().replace_extension(".ingot"));
    const bool passes = observe(program, {}, text) == observe(plain, {}, text);
    fmt::print("| {} | {} | {} |\n", file.stem().string(), formatBytes(program.plan().hostBytes),
               passes ? "passed" : "FAILED");
    allPass &= passes;
  }
  return allPass;
}

/// Rank 0 prints a Markdown table.
bool checkCollectives() {
  const World world = World::job();
  const auto ranks = static_cast<uint32_t>(world.size());
  std::string table = "| Collective | Ranks | Result |\n|---|---|---|\n";
  bool allPass = true;
  const auto check = [&](std::string_view name, const test::CollectiveCase& item) {
    const bool passes = !world.any(!item.passes(/*onGpu=*/true));
    table += fmt::format("| {} | {} | {} |\n", name, ranks, passes ? "passed" : "FAILED");
    allPass &= passes;
  };
  // NCCL chooses its protocol by size.
  test::CollectiveCase item = {{}, {1, ranks}, {1, 7, 4099, 300'001}};
  for (const format::CollectiveKind kind : format::EnumValuesCollectiveKind()) {
    item.kind = kind;
    check(format::EnumNameCollectiveKind(kind), item);
  }
  item.kind = format::CollectiveKind::ReduceScatter;
  item.route = OrderedRoute{.nodeSize = ranks % 2 == 0 ? ranks / 2 : ranks, .pieceBytes = 1 << 19};
  check("OrderedSum", item);
  if (world.rank() == 0)
    fmt::print("{}", table);
  return allPass;
}

bool run(std::span<const std::string> arguments) {
  const TrainerOptions options = {.tune = !arguments.empty() && arguments[0] == "--tune"};
  arguments = arguments.subspan(options.tune ? 1 : 0);
  if (arguments.size() == 1 && arguments[0] == "describe") {
    const cuda::GpuInfo gpu = cuda::GpuInfo::find();
    fmt::print("{}, compute capability {}.{}\n", gpu.name, gpu.capability / 10,
               gpu.capability % 10);
    return true;
  }
  if (arguments.size() == 1 && arguments[0] == "gpus") {
    int count = 0;
    cuda::initializeDriver();
    cuda::driver().deviceGetCount(&count);
    fmt::print("{}\n", count);
    return true;
  }
  if (arguments.size() == 1 && arguments[0] == "collectives")
    return checkCollectives();
  if (arguments.size() > 2 && arguments[0] == "compare")
    return compareAll(arguments.subspan(2), arguments[1], options);
  if (arguments.size() > 2 && arguments[0] == "plans")
    return comparePlans(arguments.subspan(2), arguments[1]);
  if (arguments.size() == 3 && arguments[0] == "time") {
    printTimes(Program::load(arguments[1]), std::stoll(arguments[2]), options);
    return true;
  }
  if (arguments.size() > 3 && arguments[0] == "replace") {
    withKernels(Program::load(arguments[1]), arguments.subspan(3)).save(arguments[2]);
    return true;
  }
  throw InputError("usage: describe | gpus | collectives | compare|plans TEXT PROGRAM... | time "
                   "PROGRAM STEPS | replace IN OUT STEM...");
}

} // namespace

int main(int argc, char** argv) try {
  bool hasWarned = false;
  setWarningHandler([&](std::string_view message) {
    fmt::print(stderr, "gpu-check-runner: warning: {}\n", message);
    hasWarned = true;
  });
  setNoteHandler([](std::string_view message) {
    fmt::print(stderr, "gpu-check-runner: note: {}\n", message);
  });
  return run(std::vector<std::string>(argv + 1, argv + argc)) && !hasWarned ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "gpu-check-runner: {}\n", error.what());
  return 1;
}
