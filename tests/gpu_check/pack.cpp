// Compiles the check's programs for a GPU, and records what the CPU computes from the same graphs.
//
//   gpu-check-pack FOLDER ARCH full|small
//
// FOLDER must hold text.txt. A small bundle has models that the simulated GPU can get through.

#include "runtime/base/json.h"
#include "tests/gpu_check/cases.h"

#include <fmt/core.h>
#include <ingot/ingot.h>

#include <fstream>

namespace {

using namespace ingot;
using namespace ingot::gpu_check;
using std::filesystem::path;

/// Those of bench/workloads.py.
constexpr AdamW kOptimizer = {.rate = 1e-4, .beta2 = 0.95, .weightDecay = 0.1, .clip = 1};
constexpr double kTrainingRate = 1e-3;

constexpr models::GptConfig kSmallGpt = {
    .layers = 1, .heads = 1, .width = 32, .vocab = 256, .seq = 16, .batch = 2};
const models::LlamaConfig kSmallLlama = {
    .layers = 1, .heads = 2, .kvHeads = 1, .width = 32, .hidden = 48, .vocab = 256, .seq = 16};
/// 492M parameters, with Llama 3's heads of 128 in groups of four.
const models::LlamaConfig kLlama = {.layers = 8,
                                    .heads = 16,
                                    .kvHeads = 4,
                                    .width = 2048,
                                    .hidden = 5632,
                                    .vocab = 32000,
                                    .seq = 4096,
                                    .batch = 2};

/// Any processor of this kind can run the offloaded update.
#ifdef __aarch64__
constexpr const char* kHostArch = "generic";
#else
constexpr const char* kHostArch = "x86-64-v3";
#endif

Program compileCase(const Case& item, const AdamW& optimizer, CompileOptions options) {
  Graph graph;
  graph.minimize(item.build(graph), optimizer);
  options.precision = item.precision;
  return compile(graph, options);
}

class Packer {
public:
  Packer(path folder, std::string arch)
      : folder_(std::move(folder)), text_(folder_ / "text.txt"),
        gpu_{.device = DeviceKind::cuda, .arch = std::move(arch), .cudnn = false} {}

  /// Packs programs with cuDNN's attention, into a folder of their own.
  Packer withCudnn() const {
    Packer packer = *this;
    packer.folder_ /= "cudnn";
    packer.gpu_.cudnn = true;
    return packer;
  }

  bool hasFp8() const { return std::stoi(gpu_.arch.substr(gpu_.arch.find('_') + 1)) >= 89; }

  void addComparison(std::string_view group, const Case& item, const AdamW& optimizer) const {
    const path stem = folder_ / group / item.name;
    std::filesystem::create_directories(stem.parent_path());
    compileCase(item, optimizer, gpu_).save(path(stem) += ".ingot");
    const Observation onCpu = observe(compileCase(item, optimizer, {}), item.regimen, text_);
    Expectation{item.regimen, toleranceOf(item.precision), onCpu}.save(path(stem) += ".expected");
  }

  /// A case of the conformance group under another plan, which must give the same bits.
  void addPlan(const Case& item, std::string_view plan, CompileOptions options) const {
    options.device = gpu_.device;
    options.arch = gpu_.arch;
    options.cudnn = gpu_.cudnn;
    options.hostArch = kHostArch;
    std::filesystem::create_directories(folder_ / "plans");
    compileCase(item, kOptimizer, options)
        .save(folder_ / "plans" / fmt::format("{}.{}.ingot", item.name, plan));
  }

  /// The program to time, its kernels, its twin in f32, and the arguments of its shape in
  /// bench/workloads.py.
  void addBenchmark(Case item, std::string_view shape) const {
    const path stem = folder_ / "benchmark" / item.name;
    std::filesystem::create_directories(stem.parent_path());
    if (gpu_.cudnn) {
      // It needs no twin: admission compares it with the attention that has one.
      compileCase(item, kOptimizer, gpu_).save(path(stem) += ".ingot");
      return;
    }
    CompileOptions dumping = gpu_;
    dumping.dumpIr = folder_ / "kernels" / item.name;
    compileCase(item, kOptimizer, dumping).save(path(stem) += ".ingot");
    // The kernels' sources stay, and the last dump, which says what each kernel computes.
    for (const path& file :
         std::vector<path>(std::filesystem::directory_iterator(dumping.dumpIr), {}))
      if (file.extension() != ".cu" && !file.native().ends_with("memory-plan.mlir"))
        std::filesystem::remove(file);
    item.precision = f32;
    compileCase(item, kOptimizer, gpu_).save(path(stem) += ".twin");
    std::ofstream file(path(stem) += ".json");
    if (!(file << shape).flush())
      throw Error(fmt::format("cannot write {}.json", stem.string()));
  }

private:
  path folder_, text_;
  CompileOptions gpu_;
};

template <class Config>
std::string shapeOf(const Config& config, JsonOutput shape = JsonOutput::object()) {
  shape.update({{"layers", config.layers},
                {"heads", config.heads},
                {"width", config.width},
                {"vocab", config.vocab},
                {"seq", config.seq},
                {"batch", config.batch}});
  return jsonLine(shape);
}

void addBenchmarks(const Packer& packer, bool isSmall) {
  models::GptConfig gpt = models::gptPreset("gpt2");
  gpt.batch = 16;
  gpt.seq = 1024;
  if (isSmall)
    gpt = kSmallGpt;
  packer.addBenchmark(gptCase("gpt", gpt, bf16), shapeOf(gpt));

  const models::LlamaConfig llama = isSmall ? kSmallLlama : kLlama;
  const std::string shape = shapeOf(llama, {{"kv_heads", llama.kvHeads}, {"hidden", llama.hidden}});
  packer.addBenchmark(llamaCase("llama", llama, bf16), shape);
  if (packer.hasFp8())
    packer.addBenchmark(llamaCase("llama-fp8", llama, fp8), shape);
}

void pack(const Packer& packer, bool isSmall) {
  for (const Case& item : conformanceCases())
    packer.addComparison("conformance", item, kOptimizer);
  const Case adapters = adaptersCase(isSmall ? 100 : 20'008);
  packer.addComparison("conformance", adapters, kOptimizer);

  const Case gpt = gptCase("gpt-bf16", kConformanceGpt, bf16);
  packer.addPlan(
      gpt, "offloaded",
      {.offload = {.optimizer = true, .gradients = true, .parameters = true, .activations = true}});
  packer.addPlan(gptCase("gpt-f16", kConformanceGpt, f16), "offloaded",
                 {.offload = {.optimizer = true, .gradients = true}});
  packer.addPlan(gpt, "unfused", {.fusion = false});
  // Its attention then draws the dropout masks that the default plan keeps.
  packer.addPlan(gpt, "recomputed", {.recompute = Recompute::selective});
  for (const Case& item : conformanceCases())
    if (item.name == "attention-64-causal-bf16")
      packer.addPlan(item, "recomputed", {.recompute = Recompute::selective});
  packer.addPlan(llamaCase("llama-bf16", kConformanceLlama, bf16), "recomputed",
                 {.recompute = Recompute::full});
  packer.addPlan(adapters, "unfused", {.fusion = false});
  packer.addPlan(adapters, "frozen-in-f32", {.frozen = Frozen::f32});

  if (packer.hasFp8()) {
    packer.addComparison("conformance", fp8Case(), kOptimizer);
    packer.addPlan(fp8Case(), "recomputed", {.recompute = Recompute::full});
  }

  Case training = gptCase("gpt-bf16", isSmall ? kSmallGpt : models::gptPreset("gpt-tiny"), bf16);
  training.regimen = {.steps = isSmall ? 10 : 200, .microBatches = 1};
  AdamW faster = kOptimizer;
  faster.rate = kTrainingRate;
  packer.addComparison("training", training, faster);
  addBenchmarks(packer, isSmall);

  const Packer cudnn = packer.withCudnn();
  for (const Case& item : cudnnCases())
    cudnn.addComparison("conformance", item, kOptimizer);
  cudnn.addPlan(cudnnCases().front(), "recomputed", {.recompute = Recompute::full});
  addBenchmarks(cudnn, isSmall);
}

} // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 3 || (arguments[2] != "full" && arguments[2] != "small"))
    throw InputError("usage: gpu-check-pack FOLDER ARCH full|small");
  pack({arguments[0], arguments[1]}, arguments[2] == "small");
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "gpu-check-pack: {}\n", error.what());
  return 1;
}
