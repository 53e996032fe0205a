#include "tools/ingot/model.h"

#include <fmt/core.h>
#include <ingot/ingot.h>

#include <algorithm>
#include <array>

namespace ingot::cli {

namespace {

Tensor logitsOf(Graph& graph, const models::GptConfig& config, int64_t batch) {
  return models::gpt(graph.root(), graph.input("ids", i32, {batch, config.seq}), config);
}

/// In floating point, since a mistyped size can overflow any integer.
double countParameters(models::GptConfig config, int64_t layers) {
  config.layers = layers;
  Graph graph;
  logitsOf(graph, config, 1);
  double count = 0;
  for (const std::string& path : graph.parameterPaths()) {
    const Tensor parameter = graph.parameter(path);
    double elements = 1;
    for (const int64_t size : parameter.shape())
      elements *= static_cast<double>(size);
    count += elements;
  }
  return count;
}

} // namespace

FlagGroup ModelFlags::group() {
  const auto addSetting = [this](const std::string& setting) {
    if (setting.find('=') == std::string::npos)
      throw InputError("must be KEY=VALUE, such as layers=6");
    settings.push_back(setting);
  };
  const auto setPrecision = [this](const std::string& name) {
    compileOptions.precision =
        std::array{f32, bf16, f16}[parseChoice(name, {"f32", "bf16", "f16"})];
  };
  const auto setFusion = [this](const std::string& state) {
    compileOptions.fusion = parseChoice(state, {"on", "off"}) == 0;
  };
  const auto setBudget = [this](const std::string& size) {
    compileOptions.memoryBudget = parseBytes(size);
  };
  return {
      "Model",
      {
          {"--model", "NAME", "gpt-tiny (the default), gpt-baby, gpt2 or layer-126m", text(preset)},
          {"--set", "KEY=VALUE", "Overrides layers, heads, width, vocab or dropout; repeatable",
           addSetting, Arity::repeated},
          {"--seq", "N", "Sequence length (default: the model's)", whole(seq, 1)},
          {"--batch", "N", "Sequences in a micro-batch (default: the model's)", whole(batch, 1)},
          {"--precision", "f32|bf16|f16", "Default: f32; f16 scales the loss", setPrecision},
          {"--arch", "CPU", "What to compile for, such as x86-64-v3 (default: this machine)",
           text(compileOptions.arch)},
          {"--memory-budget", "SIZE", "Refuses a plan above this size, such as 2GiB", setBudget},
          {"--fusion", "on|off", "For debugging; changes no bit", setFusion},
          {"--dump-ir", "DIR", "Writes the IR after each pass, and the kernels", text(dumpIr)},
      }};
}

models::GptConfig ModelFlags::config() const {
  if (preset.find('/') != std::string::npos)
    throw InputError(fmt::format("--model '{}' is not available: this release cannot read model "
                                 "folders; name a preset, such as gpt-tiny",
                                 preset));
  models::GptConfig config = models::gptPreset(preset);
  for (const std::string_view setting : settings) {
    const size_t equals = setting.find('=');
    config.set(setting.substr(0, equals), setting.substr(equals + 1));
  }
  config.seq = seq.value_or(config.seq);
  config.batch = batch.value_or(config.batch);
  return config;
}

CompileOptions ModelFlags::options(int threads, bool scaleLoss) const {
  CompileOptions options = compileOptions;
  options.dumpIr = dumpIr;
  options.threads = threads;
  if (scaleLoss)
    options.lossScaling = true;
  return options;
}

void checkModelFits(const models::GptConfig& config) {
  // Layers are alike, so two of them tell the size of any number without building it.
  const double first = countParameters(config, 1);
  const double perLayer = countParameters(config, 2) - first;
  const double parameters = first + (perLayer * static_cast<double>(config.layers - 1));
  // A weight, its gradient and Adam's two moments.
  constexpr double kBytesPerParameter = 4 * sizeof(float);
  // However little else it keeps, backward needs each layer's input, in 16 bits at the least.
  const double tokens = static_cast<double>(config.batch) * static_cast<double>(config.seq);
  const double activationBytes = 2 * tokens * static_cast<double>(config.layers * config.width);

  const double least = (parameters * kBytesPerParameter) + activationBytes;
  const auto bytes = static_cast<uint64_t>(std::min(least, 0x1p63));
  if (const uint64_t available = availableMemory(); bytes > available)
    throw InputError(fmt::format("the model needs at least {} of memory for {:.0f} parameters and "
                                 "{:.0f} tokens a batch, but only {} is available; use a smaller "
                                 "model, batch or sequence length",
                                 formatBytes(bytes), parameters, tokens, formatBytes(available)));
}

Program compileTraining(const models::GptConfig& config, const CompileOptions& options) {
  Graph graph;
  const Tensor logits = logitsOf(graph, config, config.batch);
  const Tensor labels = graph.input("labels", i32, {config.batch, config.seq});
  graph.minimize(crossEntropy(logits, labels), AdamW{.clip = 1});
  return compile(graph, options);
}

Program compileSampling(const models::GptConfig& config, const CompileOptions& options) {
  Graph graph;
  graph.output("logits", logitsOf(graph, config, 1));
  return compile(graph,
                 {.precision = options.precision, .arch = options.arch, .fusion = options.fusion});
}

} // namespace ingot::cli
