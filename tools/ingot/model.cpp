#include "tools/ingot/model.h"

#include "tools/ingot/offload.h"
#include "tools/shared/settings.h"

#include <fmt/core.h>
#include <ingot/ingot.h>

#include <algorithm>
#include <array>
#include <iterator>

namespace ingot::cli {

namespace {

constexpr std::array kFrozenTypes = {Frozen::f32, Frozen::bf16, Frozen::f16};
const std::vector<std::string_view> kTypeNames = {"f32", "bf16", "f16"};

Metadata settingsOf(std::optional<DType> precision, const CompileOptions& options) {
  Metadata settings;
  if (precision)
    settings[settingKey("--precision")] = toString(*precision);
  if (const auto* type = std::ranges::find(kFrozenTypes, options.frozen);
      type != kFrozenTypes.end())
    settings[settingKey("--frozen")] = kTypeNames[type - kFrozenTypes.begin()];
  record(settings, "--fp32", options.fp32);
  return settings;
}

} // namespace

FlagGroup ModelFlags::group() {
  const auto setPrecision = [this](const std::string& name) {
    precision = std::array{f32, bf16, f16}[parseChoice(name, kTypeNames)];
  };
  const auto setFrozen = [this](const std::string& name) {
    compileOptions.frozen = kFrozenTypes[parseChoice(name, kTypeNames)];
  };
  const auto setDevice = [this](const std::string& name) {
    compileOptions.device =
        std::array{DeviceKind::cpu, DeviceKind::cuda}[parseChoice(name, {"cpu", "cuda"})];
  };
  const auto setFusion = [this](const std::string& state) {
    compileOptions.fusion = parseChoice(state, {"on", "off"}) == 0;
  };
  const auto setRecompute = [this](const std::string& level) {
    compileOptions.recompute = Recompute(parseChoice(level, {"none", "selective", "full"}));
  };
  const auto setBudget = [this](const std::string& size) {
    compileOptions.memoryBudget = parseBytes(size);
  };
  const std::vector<Flag> compiling = {
      {"--precision", "f32|bf16|f16", "Default: the run's, or f32; bf16 on cuda, f16 for doctor",
       setPrecision},
      {"--fp32", "PATH", "Keeps a layer, or a line such as gpt.cpp:40, in fp32 (repeatable)",
       [this](const std::string& region) { compileOptions.fp32.push_back(region); },
       Arity::repeated},
      {"--frozen", "f32|bf16|f16", "How frozen weights are held (default: as they are read)",
       setFrozen},
      {"--device", "cpu|cuda", "Where to run (default: cpu)", setDevice},
      {"--arch", "NAME", "What to compile for: x86-64-v3, sm_90 (default: this machine)",
       text(compileOptions.arch)},
      {"--recompute", "none|selective|full", "What backward computes again; changes no bit",
       setRecompute},
      {"--memory-budget", "SIZE", "Recomputes and offloads to stay within 2GiB, say", setBudget},
      {"--fusion", "on|off", "For debugging; changes no bit", setFusion},
      {"--dump-ir",
       "DIR",
       "Writes the IR after each pass, and the kernels",
       text(dumpIr),
       Arity::one,
       {.path = &dumpIr, .isFolder = true}},
      {"--verify-passes", "", "Checks each pass and kernel by the interpreter; for small models",
       toggle(compileOptions.verifyPasses), Arity::none},
      {"--no-buffer-reuse", "", "Gives every value bytes of its own; changes no bit",
       toggle(noBufferReuse), Arity::none},
  };
  FlagGroup group = {"Model", modelFlags(choice)};
  std::ranges::move(trainingFlags(choice), std::back_inserter(group.flags));
  std::ranges::copy(compiling, std::back_inserter(group.flags));
  std::ranges::move(offloadFlags(compileOptions), std::back_inserter(group.flags));
  return group;
}

ModelFlags ModelFlags::withSettingsOf(const Metadata& origin) const {
  ModelFlags flags = *this;
  applySettings(flags.group(), origin, settingsOf(precision, compileOptions));
  return flags;
}

CompileOptions ModelFlags::options(const StepFlags& step) const {
  return optionsFor(step, sharding.launched());
}

CompileOptions ModelFlags::optionsAhead(const StepFlags& step, std::string_view verb) const {
  if (compileOptions.device == DeviceKind::cuda && compileOptions.arch.empty()) {
    try {
      gpuArchitecture();
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("{}; to {} without a GPU, name one: --arch sm_90", error.what(), verb));
    }
  }
  return optionsFor(step, sharding.planned());
}

CompileOptions ModelFlags::optionsFor(const StepFlags& step, const Sharding& layout) const {
  CompileOptions options = compileOptions;
  const bool isOnGpu = options.device == DeviceKind::cuda;
  if (!isOnGpu && options.arch.starts_with("sm_"))
    throw InputError(fmt::format("--arch '{}' is a GPU; add --device cuda", options.arch));
  if (isOnGpu && options.arch.empty())
    options.arch = gpuArchitecture();
  options.precision = precision.value_or(isOnGpu ? bf16 : f32);
  options.dumpIr = dumpIr;
  options.bufferReuse = !noBufferReuse;
  options.threads = step.threads;
  options.sharding = layout;
  // The compiler refuses a layout that does not divide the ranks.
  if (layout.ranks % layout.tensorParallel == 0)
    step.microBatchesOn(layout.ranks / layout.tensorParallel);
  if (step.asksForLossScaling())
    options.lossScaling = true;
  return options;
}

void checkModelFits(const Model& model, const CompileOptions& options) {
  const bool isHalf =
      options.frozen == Frozen::asRead ? options.precision != f32 : options.frozen != Frozen::f32;
  const size_t frozenBytes = isHalf ? sizeof(uint16_t) : sizeof(float);
  // A trained weight has a gradient and Adam's two moments.
  const double bytesPerParameter = model.lora ? frozenBytes : 4 * sizeof(float);
  const auto [parameters, activationBytes] = model.size();
  const std::string batch = model.isLanguageModel()
                                ? fmt::format("{} tokens", model.shape().batch * model.shape().seq)
                                : fmt::format("{} samples", model.setting("batch"));

  // No layout does better than equal shares.
  const double least =
      ((parameters * bytesPerParameter) + activationBytes) / options.sharding.ranks;
  const auto bytes = static_cast<uint64_t>(std::min(least, 0x1p63));
  const bool isOnGpu = options.device == DeviceKind::cuda;
  uint64_t available = isOnGpu ? availableGpuMemory() : availableMemory();
  const auto [optimizer, gradients, weights, activations] = options.offload;
  const bool offloads =
      isOnGpu && (optimizer || gradients || weights || activations || options.memoryBudget > 0);
  if (offloads)
    available += availableMemory();
  const char* const ofGpu = offloads ? "GPU and host memory" : "GPU memory";
  if (bytes > available)
    throw InputError(fmt::format("the model needs at least {} of {} for {:.0f} parameters and "
                                 "{} a batch, but only {} is available; use a smaller "
                                 "model, batch or sequence length",
                                 formatBytes(bytes), isOnGpu ? ofGpu : "memory", parameters, batch,
                                 formatBytes(available)));
}

Program compileTraining(const Model& model, CompileOptions options) {
  Graph graph;
  const models::Task task = model.declareIn(graph);
  if (model.lora)
    freezeAllButAdapters(graph);
  graph.minimize(task.loss, AdamW{.rate = kDefaultRate,
                                  .beta1 = kDefaultBeta1,
                                  .beta2 = kDefaultBeta2,
                                  .weightDecay = kDefaultWeightDecay,
                                  .clip = kDefaultClip});
  // A run stores the tokenizer in its checkpoints, and only `ingot compile` in the program.
  Model bare = model;
  bare.tokenizer.reset();
  options.metadata.merge(bare.metadata());
  options.metadata.merge(settingsOf(options.precision, options));
  // A language model's follow from its index checks, and its older checkpoints have none.
  if (!model.isLanguageModel())
    storeRanges(task.ranges, options.metadata);
  return compile(graph, options);
}

Program compileSampling(Model model, const CompileOptions& options) {
  model.set("batch", "1");
  model.packsDocuments = false;
  Graph graph;
  graph.output("logits", model.declareIn(graph).output);
  return compile(graph, options);
}

} // namespace ingot::cli
