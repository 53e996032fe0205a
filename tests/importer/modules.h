// The modules of fixtures/make_pt2.py, as programs and trainers.
#pragma once

#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <ingot/import.h>
#include <ingot/state_dict.h>
#include <ingot/tensor_data.h>

namespace ingot::test {

inline std::filesystem::path archiveNamed(const std::string& name) {
  return "fixtures/pt2/" + name + ".pt2";
}

/// "lm" for "lm_decomposed".
inline std::string moduleOf(const std::string& name) { return name.substr(0, name.find('_')); }

struct Training {
  std::string evaluation = {};
  Optimizer optimizer = SGD{.rate = 0};
  CompileOptions compile = {};
};

inline Program programOf(const std::string& name, Training training = {}) {
  Graph graph;
  const ImportedModule module = importModule(
      graph, archiveNamed(name),
      {.evaluation = training.evaluation.empty() ? "" : archiveNamed(training.evaluation)});
  graph.minimize(module.loss(), training.optimizer);
  graph.output("result", module.loss());
  training.compile.metadata = module.metadata;
  return compile(graph, onTestDevice(training.compile));
}

inline Trainer trainerOf(const std::string& name, const Training& training = {}) {
  Trainer trainer(programOf(name, training));
  trainer.loadWeights(archiveNamed(name));
  return trainer;
}

/// The samples of a module, in order.
class Samples {
public:
  Samples(const std::string& module, const Trainer& trainer)
      : data(TensorData(std::filesystem::path("fixtures/pt2/" + module + "_data.safetensors"),
                        trainer.program())
                 .inOrder()) {}

  const Batch& operator[](int64_t index) {
    data.read(index, buffers_[index]);
    return buffers_[index].batch();
  }

  const TensorData data;

private:
  std::map<int64_t, BatchBuffer> buffers_;
};

/// The losses and the gradients' norms of so many steps, each of two micro-batches, and then all
/// floats of the state dict.
inline Values traceOf(Trainer& trainer, const std::string& module, int steps) {
  Samples samples(module, trainer);
  Values trace;
  while (steps-- > 0) {
    std::vector<Batch> batches;
    for (int i = trainer.dataRank(); i < 2; i += trainer.program().dataRanks())
      batches.push_back(samples[(2 * trainer.stepsRun()) + i]);
    const StepResult step = trainer.accumulate(batches);
    trace.insert(trace.end(), {step.loss, step.gradNorm});
  }
  for (const ModuleTensor& tensor : describeStateDict(trainer.program().metadata()))
    std::ranges::copy(trainer.get(tensor.path), std::back_inserter(trace));
  return trace;
}

} // namespace ingot::test
