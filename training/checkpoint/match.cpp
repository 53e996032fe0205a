#include "training/checkpoint/match.h"

#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"

#include <ingot/adapters.h>
#include <ingot/data.h>

#include <algorithm>

namespace ingot::checkpoint {

namespace {

constexpr size_t kLongestValue = 200;

std::string nameInWords(Kind kind, const std::string& name) {
  constexpr std::array kNouns = {"parameter", "state", "optimizer's state", "loss scaler's state",
                                 "partial step's sum"};
  return fmt::format("the {} '{}'", kNouns.at(static_cast<size_t>(kind)), name);
}

/// Pairs the `wanted` tensors with the states of the same names. Tensors and states of some kinds
/// may stay unpaired.
struct Pairing {
  std::function<bool(Kind)> wanted;
  std::function<bool(Kind)> mayBeMissing;
  std::function<bool(Kind)> mayBeUnused;

  std::vector<Assignment> of(const Manifest& manifest, std::span<const SavedState> states) const {
    std::map<std::string_view, Assignment> unpaired;
    for (const ListedFile& file : manifest.files) {
      for (const ListedTensor& tensor : file.tensors)
        unpaired.emplace(tensor.name, Assignment{&file, &tensor});
    }
    std::vector<Assignment> assignments;
    for (const auto& [state, tensor, kind] : states) {
      if (!wanted(kind))
        continue;
      auto found = unpaired.extract(tensor.name);
      if (!found && mayBeMissing(kind))
        continue;
      if (!found)
        refuse("it lacks {}, {}", nameInWords(kind, tensor.name), toString(tensor.shape));
      const ListedTensor& saved = *found.mapped().tensor;
      if (saved.shape != tensor.shape ||
          (saved.dtype != tensor.dtype && !(isFloat(saved.dtype) && isFloat(tensor.dtype))))
        refuse("{} is {} {} there and {} {} in the program", nameInWords(kind, tensor.name),
               toString(saved.dtype), toString(saved.shape), toString(tensor.dtype),
               toString(tensor.shape));
      assignments.push_back({found.mapped().file, &saved, state});
    }
    // Parameters come first: a mismatch there tells the user more than one in the optimizer state.
    for (const Kind kind : kKinds) {
      for (const auto& [name, unused] : unpaired) {
        if (unused.tensor->kind == kind && wanted(kind) && !mayBeUnused(kind))
          refuse("the program lacks {}", nameInWords(kind, unused.tensor->name));
      }
    }
    return assignments;
  }
};

/// A key that only the checkpoint or only the program has is no mismatch.
void checkMetadata(const Metadata& saved, const Metadata& own, const LoadOptions& options) {
  for (const auto& [key, value] : saved) {
    const auto found = own.find(key);
    if (found == own.end() || found->second == value ||
        std::ranges::find(options.changedKeys, key) != options.changedKeys.end())
      continue;
    // Metadata can hold whole files.
    if (std::max(value.size(), found->second.size()) > kLongestValue)
      refuse("'{}' is not the same there as in the program", key);
    refuse("'{}' is {} there and {} in the program", key, value, found->second);
  }
}

void checkHyperparameters(const SavedStep& saved, const format::Program& program,
                          const format::Step& step) {
  for (const format::NamedState* named : items(step.hyperparameters())) {
    const std::string_view name = text(named->name());
    if (!isScalerSetting(name) && !saved.hyperparameters.contains(name))
      refuse("it lacks the hyperparameter '{}' of the step '{}'", name, saved.name);
  }
  for (const auto& [name, value] : saved.hyperparameters) {
    if (!isScalerSetting(name) && !findState(program, step.hyperparameters(), name))
      refuse("the program's step '{}' lacks the hyperparameter '{}'", saved.name, name);
  }
}

const SavedStep& savedStep(const CheckpointInfo& info, std::string_view name) {
  const auto found = std::ranges::find(info.steps, name, &SavedStep::name);
  if (found == info.steps.end())
    refuse("it lacks the step '{}'; its weights can still be loaded alone", name);
  return *found;
}

void checkStepNames(const CheckpointInfo& info, const std::vector<std::string>& names) {
  for (const std::string& name : names)
    savedStep(info, name);
  for (const SavedStep& step : info.steps) {
    if (std::ranges::find(names, step.name) == names.end())
      refuse("the program lacks the step '{}'; the weights can still be loaded alone", step.name);
  }
}

const format::Step* partialStepOf(const CheckpointInfo& info, const format::Program& program) {
  if (!info.partial)
    return nullptr;
  const auto& [name, done, microBatches] = *info.partial;
  const format::Step* step = program.steps()->Get(stepIndex(program, name));
  const bool wasScaled = savedStep(info, name).hyperparameters.contains("loss_scale");
  if (wasScaled != (findState(program, step->hyperparameters(), "loss_scale") != nullptr))
    refuse("it was saved in the middle of a step {0} loss scaling, and so needs a program {0} it",
           wasScaled ? "with" : "without");
  const auto ranks = static_cast<int>(dataRanksOf(program).size());
  if (done % ranks != 0 || microBatches % ranks != 0)
    refuse("it was saved after {} of a step's {} micro-batches, which {} data-parallel ranks "
           "cannot share",
           done, microBatches, ranks);
  return step;
}

bool hasAdapters(const Manifest& manifest) {
  return std::ranges::any_of(manifest.files, [](const ListedFile& file) {
    return std::ranges::any_of(file.tensors, isAdapter, &ListedTensor::name);
  });
}

} // namespace

std::vector<Assignment> matchAll(const Manifest& manifest, const Program& program,
                                 const LoadOptions& options) {
  const CheckpointInfo& info = manifest.info;
  const format::Program& root = rootOf(program);
  const auto isScaler = [](Kind kind) { return kind == Kind::scaler; };
  std::vector<Assignment> assignments;
  try {
    checkMetadata(info.programMetadata, program.metadata(), options);
    checkStepNames(info, program.steps());
    assignments = Pairing{.wanted = [](Kind) { return true; },
                          .mayBeMissing = isScaler,
                          .mayBeUnused = isScaler}
                      .of(manifest, savedStates(root, partialStepOf(info, root)));
    for (const format::Step* step : items(root.steps()))
      checkHyperparameters(savedStep(info, text(step->name())), root, *step);
  } catch (const InputError& error) {
    refuse("the checkpoint '{}' does not fit the program: {}", info.path.c_str(), error.what());
  }
  if (options.data && info.dataFingerprint && !options.data->matches(*info.dataFingerprint))
    refuse("the checkpoint '{}' was saved with other data: its contents, seed, held-out share, "
           "batch size or sequence length have changed since",
           info.path.c_str());
  return assignments;
}

std::vector<Assignment> matchWeights(const Source& source, const Program& program,
                                     const WeightsOptions& options) {
  const format::Program& root = rootOf(program);
  try {
    for (const auto& [name, type] : source.foreign()) {
      if (findState(root, name))
        refuse("'{}' is {} there; convert it to F32, F16 or BF16", name, type);
      if (!options.allowUnused)
        refuse("the program lacks {}", nameInWords(Kind::parameter, name));
    }
    std::vector<SavedState> states = savedStates(root, nullptr);
    // New adapters start from weights that have none.
    if (!hasAdapters(source.manifest()))
      std::erase_if(states, [](const SavedState& state) { return isAdapter(state.tensor.name); });
    return Pairing{
        .wanted = isWeight,
        .mayBeMissing = [&](Kind kind) { return kind == Kind::state || options.allowMissing; },
        .mayBeUnused = [&](Kind kind) { return kind == Kind::state || options.allowUnused; }}
        .of(source.manifest(), states);
  } catch (const InputError& error) {
    refuse("'{}' does not fit the program: {}", source.manifest().info.path.c_str(), error.what());
  }
}

} // namespace ingot::checkpoint
