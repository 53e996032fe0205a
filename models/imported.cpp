#include "models/imported.h"

#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "training/huggingface/write_folder.h"
#include "training/pt2/archive.h"

#include <ingot/compile.h>
#include <ingot/import.h>
#include <ingot/state_dict.h>

#include <algorithm>

namespace ingot::models {

namespace {

std::string fingerprintOf(const std::string& archive) {
  return fmt::format("{:016x}", pt2::Archive(archive).fingerprint());
}

bool exists(const std::string& file) {
  std::error_code unknown;
  return std::filesystem::exists(file, unknown);
}

/// The archive that the weights were trained with, if it is still the same.
std::string archiveIn(const Metadata& origin) {
  if (!origin.contains(kModelNameKey) || !origin.contains(kExportedGraphKey))
    refuse("the weights are of a PyTorch module; add --model FILE.pt2, its export");
  const std::string& file = origin.at(kModelNameKey);
  if (!exists(file) || fingerprintOf(file) != origin.at(kExportedGraphKey))
    refuse("the weights were trained with '{}', which {}; name an export with --model", file,
           exists(file) ? "has changed since" : "is not there");
  return file;
}

void checkBatch(const ModelChoice& choice, const ImportedModule& module) {
  if (!choice.batch)
    return;
  const bool hasRows = !module.inputs.empty() && !module.inputs.front().shape.empty();
  const int64_t rows = hasRows ? module.inputs.front().shape.front() : 1;
  if (*choice.batch != rows)
    refuse("--batch {} does not apply: '{}' was exported with a batch of {}; export it again, or "
           "take more samples a step with --accumulate",
           *choice.batch, choice.name, rows);
}

void checkFreezes(const std::string& file) {
  const pt2::Archive archive(file);
  if (std::ranges::none_of(archive.tensors(), [](const pt2::StoredTensor& tensor) {
        return tensor.isInStateDict && !tensor.requiresGrad && tensor.shape.size() == 2;
      }))
    refuse("--frozen nf4 does not apply: no matrix of '{}' is frozen; call requires_grad_(False) "
           "on some before the export",
           file);
}

std::vector<std::pair<std::string, Shape>> keysIn(const Metadata& metadata) {
  std::vector<std::pair<std::string, Shape>> keys;
  for (const ModuleTensor& tensor : describeStateDict(metadata))
    keys.emplace_back(tensor.key, tensor.shape);
  std::ranges::sort(keys);
  return keys;
}

} // namespace

bool choosesArchive(const ModelChoice& choice, const RunOptions& options, const Metadata& origin) {
  if (!choice.name.empty())
    return choice.namesArchive();
  return origin.contains(kStateDictKey) || isArchive(options.weights);
}

void checkFlagsOfArchive(const ModelChoice& choice, const RunOptions& options) {
  constexpr const char* kSizes = "its sizes are those of the export";
  constexpr const char* kTensors = "it reads tensors, and no text";
  constexpr const char* kSplits = "it does not say how its layers split; use --zero 3";
  constexpr const char* kAdapters = "add adapters to the module, as with peft, before the export";
  for (const auto& [flag, isGiven, reason] : {
           std::tuple{"--set", !choice.settings.empty(), kSizes},
           {"--seq", choice.seq.has_value(), kSizes},
           {"--documents", choice.documents, kTensors},
           {"--tokenizer", !choice.tokenizer.empty() || !options.tokenizer.empty(), kTensors},
           {"--chat-template", !options.chatTemplate.empty(), kTensors},
           {"--sample", options.sample.tokens > 0, kTensors},
           {"--prompt", !options.prompt.empty(), kTensors},
           {"--chat", options.chat, kTensors},
           {"--from-scratch", choice.fromScratch,
            "it does not say how to initialise weights; export a module that is not trained"},
           {"--tensor-parallel", options.compile.sharding.tensorParallel > 1, kSplits},
           {"--expert-parallel", options.compile.sharding.expertParallel > 1, kSplits},
           {"--lora", choice.loraRank.has_value(), kAdapters},
           {"--lora-alpha", choice.loraAlpha.has_value(), kAdapters},
           {"--lora-targets", !choice.loraTargets.empty(), kAdapters},
           {"--lora-dropout", choice.loraDropout.has_value(), kAdapters},
       }) {
    if (isGiven)
      refuse("{} does not apply to a .pt2 archive: {}", flag, reason);
  }
}

ModelChoice chooseArchive(ModelChoice choice, const RunOptions& options, const Metadata& origin) {
  checkFlagsOfArchive(choice, options);
  if (modelIn(origin))
    refuse("the weights are of {}, and not of a PyTorch module; leave out --model, or give a "
           "safetensors file of the module's state dict",
           origin.at(kModelNameKey));
  if (choice.name.empty())
    choice.name = origin.contains(kStateDictKey) ? archiveIn(origin) : options.weights;
  if (choice.evalModel.empty() && origin.contains(kEvalModelKey) &&
      origin.contains(kExportedGraphKey) && exists(origin.at(kEvalModelKey)) &&
      fingerprintOf(choice.name) == origin.at(kExportedGraphKey))
    choice.evalModel = origin.at(kEvalModelKey);
  return choice;
}

Program compileArchive(const ModelChoice& choice, CompileOptions options,
                       const Optimizer& optimizer) {
  Graph graph;
  ImportedModule module = importModule(graph, choice.name, {.evaluation = choice.evalModel});
  checkBatch(choice, module);
  if (options.frozen == Frozen::nf4)
    checkFreezes(choice.name);
  graph.minimize(module.loss(), optimizer);
  options.metadata.merge(module.metadata);
  options.metadata[kModelNameKey] = choice.name;
  options.metadata[kExportedGraphKey] = fingerprintOf(choice.name);
  if (!choice.evalModel.empty())
    options.metadata[kEvalModelKey] = choice.evalModel;
  else if (options.metadata.contains(kNoEvaluationKey))
    options.metadata[kNoEvaluationKey] += " (--eval-model FILE.pt2)";
  return compile(graph, options);
}

void exportArchive(const ModelChoice& choice, const RunOptions& options, const Metadata& origin,
                   const std::filesystem::path& output, DType dtype) {
  checkFlagsOfArchive(choice, options);
  const std::string& weights = options.weights;
  const Metadata stored = isArchive(weights) ? pt2::Archive(weights).stateDictMetadata() : origin;
  if (!stored.contains(kStateDictKey))
    refuse("--weights '{}' is no checkpoint of an imported PyTorch module", weights);
  if (!choice.name.empty() &&
      keysIn(stored) != keysIn(pt2::Archive(choice.name).stateDictMetadata()))
    refuse("'{}' has another state dict than '{}'; leave out --model", weights, choice.name);

  std::filesystem::path file = output;
  if (output.extension() != ".safetensors") {
    if (huggingface::namesOtherFormat(output))
      refuse("a module's state dict is written as safetensors; name a .safetensors file or a "
             "folder, and not '{}'",
             output.c_str());
    checkEmptyFolder(output);
    // A failure shows when the file is written.
    std::error_code ignored;
    std::filesystem::create_directories(output, ignored);
    file /= "model.safetensors";
  }
  exportStateDict(weights, file, {.dtype = dtype, .averaged = options.averaged});
  note("wrote '{}', for module.load_state_dict(safetensors.torch.load_file(...))", file.c_str());
}

} // namespace ingot::models
