// An engine is chosen for a problem, whatever the strides of the commands that have it, so that no
// plan changes the choice. It is then compiled, and compared with our kernels, for each of those.

#include "runtime/cuda/attentions.h"

#include "runtime/base/warn.h"
#include "runtime/cuda/cudnn/attention_trial.h"
#include "runtime/cuda/cudnn/engines.h"
#include "runtime/program/reader.h"

#include <ingot/error.h>

#include <bit>
#include <unordered_map>

namespace ingot::cuda {

namespace {

/// The commands of a problem that have the same strides and store the same results.
struct Variant {
  const format::Attention* first;
  /// By candidate; null for one that cuDNN has refused.
  std::map<size_t, std::unique_ptr<ExecutionPlan>> plans = {};
};

struct Problem {
  std::vector<Engine> engines;
  std::map<std::vector<int64_t>, Variant> variants;
  const Choice* choice = nullptr;
};

/// A forward pass and its backward pass.
using Passes = std::array<Problem, 2>;

std::vector<int64_t> variantOf(const format::Attention& attention) {
  std::vector<int64_t> key;
  for (const AttentionTensor& tensor : tensorsOf(attention)) {
    key.insert(key.end(), tensor.strides.begin(), tensor.strides.end());
    key.push_back(tensor.buffer->space());
  }
  key.push_back(static_cast<int64_t>(attention.workspace()->size()));
  return key;
}

} // namespace

class Attentions::Library {
public:
  /// Throws a CudnnRefusal.
  explicit Library(const Device& device)
      : device_(device), name_(cudnnName()), handle_(cudnn().destroy) {
    requireOfCudnn(cudnn().create.attempt(handle_.slot()));
    requireOfCudnn(cudnn().setStream.attempt(handle_, device.stream));
  }

  void add(const format::Attention& attention, Admission& admission) {
    Passes& passes = passes_[problemOf(attention)];
    Problem& problem = passes[attention.backward() ? 1 : 0];
    if (problem.variants.empty())
      problem.engines = offersFor(attention);
    Variant& variant = problem.variants.try_emplace(variantOf(attention), &attention).first->second;
    commands_[&attention] = {&passes.front(), &problem, &variant};

    Trial trial = trialFor(attention);
    trial.library = name_;
    for (const Engine& engine : problem.engines)
      trial.candidates.push_back({engine.name()});
    trial.warmUp = [this, &problem](size_t candidate) {
      return std::ranges::all_of(problem.variants, [&](const auto& each) {
        return attempt(*each.second.first, candidate);
      });
    };
    trial.examine = [this, &attention](size_t candidate, TrialRunner& runner) {
      return examine(attention, candidate, runner);
    };
    problem.choice = &admission.add(std::move(trial));
  }

  /// Our forward pass leaves other statistics than cuDNN's backward pass reads.
  Choice choiceFor(const format::Attention& attention) const {
    const Command& command = commands_.at(&attention);
    const Choice* forward = command.forward->choice;
    return forward && *forward ? *command.problem->choice : std::nullopt;
  }

  /// Throws a CudnnRefusal.
  void launch(const format::Attention& attention, size_t candidate) const {
    const auto at = [&](const format::Buffer* buffer) {
      return std::bit_cast<void*>(device_.arena.address(*buffer));
    };
    std::vector<void*> addresses;
    for (const AttentionTensor& tensor : tensorsOf(attention))
      addresses.push_back(at(tensor.buffer));
    commands_.at(&attention)
        .variant->plans.at(candidate)
        ->execute(addresses, at(attention.workspace()));
    if (const format::Buffer& maximum = *attention.maximum();
        !attention.backward() && maximum.space() != format::kAttentionSpace)
      driver().memsetD8Async(device_.arena.address(maximum), 0, maximum.size(), device_.stream);
  }

private:
  struct Command {
    const Problem* forward;
    const Problem* problem;
    Variant* variant;
  };

  std::vector<Engine> offersFor(const format::Attention& attention) const {
    try {
      return enginesFor(attention, {handle_});
    } catch (const CudnnRefusal& refusal) {
      note("{}, for the {}", refusal.what(), problemOf(attention));
      return {};
    }
  }

  Trial trialFor(const format::Attention& attention) const {
    Trial trial = trialOf(attention, device_);
    trial.run = [this, &attention](size_t candidate) { return attempt(attention, candidate); };
    return trial;
  }

  /// Compiles the candidate at its first use. False if cuDNN refuses.
  bool attempt(const format::Attention& attention, size_t candidate) const {
    const Command& command = commands_.at(&attention);
    const Engine& engine = command.problem->engines[candidate];
    try {
      const auto [plan, isNew] = command.variant->plans.try_emplace(candidate);
      if (isNew)
        plan->second = std::make_unique<ExecutionPlan>(attention, engine, handle_);
      if (plan->second)
        launch(attention, candidate);
      return plan->second != nullptr;
    } catch (const CudnnRefusal& refusal) {
      note("{}, for {} on the {}", refusal.what(), engine.name(), problemOf(attention));
      return false;
    }
  }

  /// Admission has compared the results of `tried` alone.
  std::string examine(const format::Attention& tried, size_t candidate, TrialRunner& runner) const {
    for (const auto& [key, variant] : commands_.at(&tried).problem->variants) {
      const Trial trial = trialFor(*variant.first);
      std::string fault;
      if (variant.first != &tried)
        fault = runner.faultOf(trial, candidate, runner.expectedOf(trial));
      if (fault.empty())
        fault = faultInStatistics(*variant.first, trial, candidate, runner);
      if (!fault.empty())
        return fault;
    }
    return {};
  }

  const Device& device_;
  std::string name_;
  Owned<cudnnStatus_t, cudnnHandle_t> handle_;
  std::map<std::string, Passes> passes_;
  std::unordered_map<const format::Attention*, Command> commands_;
};

Attentions::Attentions(const format::Program& program, const Device& device, Admission& admission)
    : device_(device) {
  const uint64_t workspace = program.spaces()->Get(0)->attention_bytes();
  if (workspace == 0)
    return;
  try {
    library_ = std::make_unique<Library>(device_);
  } catch (const CudnnRefusal& refusal) {
    note("attention runs on Ingot's own kernels, since {}; `--cudnn off` frees the workspace of {}",
         refusal.what(), formatBytes(workspace));
    return;
  }
  for (const format::Entry* entry : items(program.entries())) {
    for (const format::Command* command : items(entry->commands())) {
      if (const format::Attention* attention = command->action_as_Attention())
        library_->add(*attention, admission);
    }
  }
}

Attentions::~Attentions() = default;

bool Attentions::covers(const format::Attention& attention) const {
  return library_ && library_->choiceFor(attention);
}

void Attentions::launch(const format::Attention& attention) const {
  const Choice choice = library_ ? library_->choiceFor(attention) : std::nullopt;
  if (!choice) {
    device_.launchFallback(attention);
    return;
  }
  try {
    library_->launch(attention, *choice);
  } catch (const CudnnRefusal& refusal) {
    throw Error(fmt::format("the GPU failed in the {}: {}; `--cudnn off` does without cuDNN",
                            problemOf(attention), refusal.what()));
  }
}

} // namespace ingot::cuda
