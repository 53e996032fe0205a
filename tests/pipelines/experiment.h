// Trains one model under several layouts, and records all that must not depend on them.
#pragma once

#include "tests/conformance/small_zoo.h"
#include "tests/ranks/compile_once.h"
#include "tests/ranks/launch.h"

#include <ingot/import.h>

#include <deque>

namespace ingot::test {

inline constexpr std::array kSchedules = {PipelineSchedule::oneForwardOneBackward,
                                          PipelineSchedule::interleaved,
                                          PipelineSchedule::zeroBubble};

/// For all ranks of the job, of which the data axis takes those that the stages leave.
inline Sharding pipelineOf(int stages, PipelineSchedule schedule = {}, int zero = 0) {
  return {
      .ranks = rankCount(), .zero = zero, .pipelineParallel = stages, .pipelineSchedule = schedule};
}

class Experiment {
public:
  /// A preset of the zoo with dropout on, or "imported".
  explicit Experiment(std::string_view name, const Metadata& settings = {},
                      const Optimizer& optimizer = AdamW{.rate = 0.01, .clip = 0.5}) {
    if (name == "imported") {
      const ImportedModule module = importModule(graph, kArchive, {.evaluation = kEvaluation});
      graph.minimize(module.loss(), optimizer);
      metadata_ = module.metadata;
      return;
    }
    models::ZooModel model = smallModel(name);
    if (model.settings().contains("dropout"))
      model.set("dropout", "0.1");
    for (const auto& [key, value] : settings)
      model.set(key, value);
    const models::Task task = model.declare(graph);
    graph.minimize(task.loss, optimizer);
    ranges_ = task.ranges;
  }

  Trainer start(CompileOptions options, uint64_t seed = 3) const {
    options.metadata = metadata_;
    Trainer trainer(compileOnce(graph, options), {.seed = seed, .threads = 1});
    if (!metadata_.empty())
      trainer.loadWeights(kArchive);
    if (options.precision == f16)
      trainer.setHyperparameter("loss_scale", 64);
    return trainer;
  }

  /// This rank's micro-batches of the next step. They last until the next call.
  std::vector<Batch> batchesFor(const Trainer& trainer) const {
    const Program& program = trainer.program();
    const std::unique_ptr<Data> data = dataFor(program);
    std::vector<Batch> batches;
    buffers_.clear();
    for (int i = trainer.dataRank(); i < microBatches; i += program.dataRanks()) {
      data->read((trainer.stepsRun() * microBatches) + i, buffers_.emplace_back());
      batches.push_back(buffers_.back().batch());
    }
    return batches;
  }

  /// The results of two more steps, and then all weights.
  Values trace(Trainer& trainer) const {
    Values trace;
    for (int step = 0; step < 2; ++step) {
      const StepResult result = trainer.accumulate(batchesFor(trainer));
      EXPECT_FALSE(result.skipped);
      trace.insert(trace.end(), {result.loss, result.gradNorm, result.lossScale});
    }
    for (const TensorInfo& parameter : trainer.program().parameters())
      std::ranges::copy(trainer.get(parameter.name), std::back_inserter(trace));
    // A validation shows the running statistics, and the copies of a tied weight.
    const Validation validation = validate(trainer, *dataFor(trainer.program()), {.batches = 5});
    trace.push_back(static_cast<float>(validation.loss));
    return trace;
  }

  Values trace(const CompileOptions& options) const {
    Trainer trainer = start(options);
    return trace(trainer);
  }

  Graph graph;
  /// More than a pipeline of four stages holds, and no multiple of four.
  int microBatches = 6;

private:
  static constexpr const char* kArchive = "fixtures/pt2/lm_dropout.pt2";
  static constexpr const char* kEvaluation = "fixtures/pt2/lm.pt2";
  static constexpr const char* kSamples = "fixtures/pt2/lm_data.safetensors";

  std::unique_ptr<Data> dataFor(const Program& program) const {
    if (metadata_.empty())
      return std::make_unique<RandomData>(program.inputs(), ranges_);
    return std::make_unique<TensorData>(std::filesystem::path(kSamples), program);
  }

  Metadata metadata_;
  InputRanges ranges_;
  mutable std::deque<BatchBuffer> buffers_;
};

} // namespace ingot::test
