#include "tools/ingot/model.h"

#include "tools/cli/text.h"
#include "tools/ingot/offload.h"

#include <fmt/core.h>
#include <ingot/ingot.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <set>

namespace ingot::cli {

namespace {

constexpr const char* kDefaultPreset = "gpt-tiny";

/// Weights fit many a model that they were not trained for, such as one with other heads. Only what
/// `--set` names may differ.
void checkAgrees(const Model& model, const Model& trained, std::set<std::string> free) {
  if (model.family != trained.family)
    throw InputError(fmt::format("the checkpoint is of {}, not {}; leave out --model", trained.name,
                                 model.name));
  free.insert({"seq", "batch", "dropout"});
  const Metadata settings = model.settings();
  for (const auto& [key, value] : trained.settings()) {
    if (!free.contains(key) && settings.at(key) != value)
      throw InputError(fmt::format("the checkpoint has {}={}, but {} has {}; leave out --model to "
                                   "take the checkpoint's",
                                   key, value, model.name, settings.at(key)));
  }
}

} // namespace

FlagGroup ModelFlags::group() {
  const auto addSetting = [this](const std::string& setting) {
    if (setting.find('=') == std::string::npos)
      throw InputError("must be KEY=VALUE, such as layers=6");
    settings.push_back(setting);
  };
  const auto setPrecision = [this](const std::string& name) {
    precision = std::array{f32, bf16, f16}[parseChoice(name, {"f32", "bf16", "f16"})];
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
  FlagGroup group = {
      "Model",
      {
          {"--model", "NAME", fmt::format("{} (default: {})", presetNames(), kDefaultPreset),
           text(preset)},
          {"--set", "KEY=VALUE", "Overrides layers, heads, width, dropout...; repeatable",
           addSetting, Arity::repeated},
          {"--seq", "N", "Sequence length (default: the model's)", whole(seq, 1)},
          {"--batch", "N", "Sequences in a micro-batch (default: the model's)", whole(batch, 1)},
          tokenizerFlag(tokenizer),
          {"--documents", "", "Packs documents; train and eval tell this from their data",
           toggle(documents), Arity::none},
          {"--precision", "f32|bf16|f16", "Default: f32, or bf16 on cuda; f16 scales the loss",
           setPrecision},
          {"--device", "cpu|cuda", "Where to run (default: cpu)", setDevice},
          {"--arch", "NAME", "What to compile for: x86-64-v3, sm_90 (default: this machine)",
           text(compileOptions.arch)},
          {"--recompute", "none|selective|full", "What backward computes again; changes no bit",
           setRecompute},
          {"--memory-budget", "SIZE", "Recomputes and offloads to stay within 2GiB, say",
           setBudget},
          {"--fusion", "on|off", "For debugging; changes no bit", setFusion},
          {"--dump-ir", "DIR", "Writes the IR after each pass, and the kernels", text(dumpIr)},
      }};
  std::ranges::move(offloadFlags(compileOptions), std::back_inserter(group.flags));
  return group;
}

std::unique_ptr<Model> ModelFlags::model(const Metadata& weights) const {
  if (preset.find('/') != std::string::npos)
    throw InputError(fmt::format("--model '{}' is not available: this release cannot read model "
                                 "folders; name a preset, such as gpt-tiny",
                                 preset));
  const std::unique_ptr<Model> trained = storedModel(weights);
  std::unique_ptr<Model> model = preset.empty() && trained
                                     ? storedModel(weights)
                                     : presetModel(preset.empty() ? kDefaultPreset : preset);
  if (!tokenizer.empty())
    model->tokenizer = Tokenizer::load(tokenizer);
  model->tokenizer = reconcile(model->tokenizer, Tokenizer::storedIn(weights), "the checkpoint");
  // A preset grows to fit its tokenizer, which weights cannot.
  if (model->tokenizer && model->tokenizer->vocabulary() > model->vocabulary() &&
      (!trained || !preset.empty()))
    model->set("vocab", std::to_string(model->tokenizer->vocabulary()));
  model->packsDocuments = documents;
  // The weights may hold a vector for each position, so a shorter `--seq` keeps their length.
  if (trained)
    model->set("seq", trained->settings().at("seq"));
  std::set<std::string> overridden;
  for (const std::string_view setting : settings) {
    const size_t equals = setting.find('=');
    model->set(setting.substr(0, equals), setting.substr(equals + 1));
    overridden.emplace(setting.substr(0, equals));
  }
  if (trained) {
    checkAgrees(*model, *trained, overridden);
    model->window = trained->window;
  }
  if (seq) {
    model->window.reset();
    if (trained && *seq < model->shape().seq)
      model->window = seq;
    else
      model->set("seq", std::to_string(*seq));
  }
  if (batch)
    model->set("batch", std::to_string(*batch));
  checkFits(model->tokenizer, model->vocabulary());
  return model;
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
  // A weight, its gradient and Adam's two moments.
  constexpr double kBytesPerParameter = 4 * sizeof(float);
  const auto [parameters, activationBytes] = model.size();
  const TokenShape shape = model.shape();
  const double tokens = static_cast<double>(shape.batch) * static_cast<double>(shape.seq);

  // No layout does better than equal shares.
  const double least =
      ((parameters * kBytesPerParameter) + activationBytes) / options.sharding.ranks;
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
                                 "{:.0f} tokens a batch, but only {} is available; use a smaller "
                                 "model, batch or sequence length",
                                 formatBytes(bytes), isOnGpu ? ofGpu : "memory", parameters, tokens,
                                 formatBytes(available)));
}

Program compileTraining(const Model& model, CompileOptions options) {
  Graph graph;
  graph.minimize(model.loss(graph), AdamW{.rate = kDefaultRate,
                                          .beta1 = kDefaultBeta1,
                                          .beta2 = kDefaultBeta2,
                                          .weightDecay = kDefaultWeightDecay,
                                          .clip = kDefaultClip});
  options.metadata.merge(metadataOf(model));
  return compile(graph, options);
}

Program compileSampling(const Model& model, const CompileOptions& options) {
  Graph graph;
  graph.output("logits", model.logits(graph, 1));
  return compile(graph, options);
}

} // namespace ingot::cli
