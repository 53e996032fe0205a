#include "passes/debug/sample_run.h"

#include "ir/sharding.h"
#include "passes/passes.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/Support/xxhash.h>

#include <random>

namespace ingot::passes {
namespace {

/// For each input of indices, the limit that all its elements must be below.
llvm::StringMap<int64_t> indexLimitsOf(mlir::ModuleOp module) {
  mlir::OwningOpRef<mlir::ModuleOp> checked;
  if (!hasRun(module, Stage::check_indices)) {
    checked = module.clone();
    module = *checked;
    checkIndices(module);
  }
  llvm::StringMap<int64_t> limits;
  for (Function entry : module.getOps<Function>()) {
    for (unsigned result : llvm::seq(entry.getNumResults())) {
      auto check = entry.getResultAttrOfType<CheckAttr>(result, kCheck);
      if (!check)
        continue;
      int64_t& limit = limits.try_emplace(check.getInput(), INT32_MAX).first->second;
      limit = std::min(limit, check.getLimit());
    }
  }
  return limits;
}

std::vector<float> floats(const Array& array) {
  return {array.elements.begin(), array.elements.end()};
}

NamedArrays inputsFor(mlir::ModuleOp module, ArrayRef<Function> entries, int64_t microBatch) {
  constexpr int64_t kFloatSteps = 1 << 20;
  const llvm::StringMap<int64_t> limits = indexLimitsOf(module);
  NamedArrays inputs;
  for (Function entry : entries) {
    for (mlir::BlockArgument input : entry.getArguments()) {
      const llvm::StringRef name = inputName(input);
      const int64_t limit = isFloat(input)          ? kFloatSteps
                            : limits.contains(name) ? limits.at(name)
                                                    : 2;
      std::mt19937_64 random(llvm::xxh3_64bits(name) + microBatch);
      for (double& element : (inputs[name.str()] = Array(shapeOf(input))).elements) {
        element = static_cast<double>(random() % limit);
        if (isFloat(input))
          element = (element + 0.5) / kFloatSteps;
      }
    }
  }
  return inputs;
}

/// An entry point with a name of the user's may have inputs of shapes of its own.
bool isNamed(Function entry) { return kEntry.of(entry) && !givenNameOf(entry).empty(); }

void observe(Sample& sample, const std::string& prefix, Function entry, const Arrays& results) {
  for (auto [result, array] : llvm::enumerate(results))
    if (auto name = entry.getResultAttrOfType<mlir::StringAttr>(result, kName);
        name && !name.empty() && (name != "count" || phaseOf(entry) != Phase::evaluate))
      sample.seen[prefix + name.str()] = floats(array);
}

} // namespace

NamedArrays sampleInputs(mlir::ModuleOp module, int64_t microBatch) {
  return inputsFor(module, llvm::filter_to_vector(module.getOps<Function>(), std::not_fn(isNamed)),
                   microBatch);
}

Sample runSample(mlir::ModuleOp module, const SampleOptions& options) {
  // There are at least two micro-batches, so that one is added to another.
  const int64_t count = std::max<int64_t>(meshOf(module).ranks(kDataAxes), 2);
  std::vector<NamedArrays> microBatches;
  for (int64_t microBatch : llvm::seq(count))
    microBatches.push_back(sampleInputs(module, options.repeats ? 0 : microBatch));

  Sample sample;
  InterpretedRun untrained(module, {kSampleSeed, options.fp64, options.observer});
  observe(sample, "prediction/", Symbols(module).entry(Phase::predict),
          untrained.run(Phase::predict, microBatches.front()));
  InterpretedRun calls = untrained;
  for (const Phase phase : {Phase::function, Phase::evaluate})
    for (Function entry : llvm::filter_to_vector(entriesOf(module, phase), isNamed))
      observe(sample, "prediction/" + givenNameOf(entry).str() + "/", entry,
              calls.run(entry, inputsFor(module, entry, 0)));
  sample.flaws = calls.flaws();

  const auto steps =
      llvm::filter_to_vector(entriesOf(module, Phase::accumulate), std::not_fn(isNamed));
  for (const llvm::StringRef step : llvm::map_range(steps, stepOf)) {
    const std::string prefix = steps.size() > 1 ? step.str() + ":" : "";
    InterpretedRun run = untrained;
    run.set(StateId{step, Role::hyperparameter, "loss_scale"}.name(), {kSampleLossScale});
    const Arrays evaluation = run.run(Phase::evaluate, microBatches.front(), step);
    if (!evaluation.empty())
      sample.seen[prefix + "evaluation"] = floats(evaluation.front());
    for (auto& [key, values] : run.step(step, microBatches))
      sample.seen[prefix + key] = std::move(values);
    llvm::append_range(sample.flaws, run.flaws());
  }
  return sample;
}

} // namespace ingot::passes
