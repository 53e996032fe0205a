// The zoo's models at sizes that the interpreter and the simulated GPU get through quickly.
#pragma once

#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <gtest/gtest.h>
#include <ingot/ingot.h>
#include <ingot/models/zoo.h>

#include <algorithm>
#include <array>
#include <map>

namespace ingot::test {

inline std::vector<std::string_view> smallPresets() {
  std::vector<std::string_view> names = models::ZooModel::presets();
  std::erase_if(names, [](std::string_view name) { return !name.ends_with("-tiny"); });
  return names;
}

inline std::string nameOfPreset(const testing::TestParamInfo<std::string_view>& info) {
  std::string name(info.param.substr(0, info.param.rfind('-')));
  std::ranges::replace(name, '-', '_');
  return name;
}

inline models::ZooModel smallModel(std::string_view preset) {
  const std::map<std::string, int64_t> limits = {
      {"batch", 3},  {"classes", 5},       {"embedding", 8}, {"experts", 4},    {"features", 5},
      {"heads", 2},  {"hidden", 24},       {"image", 8},     {"layers", 2},     {"positions", 9},
      {"rows", 11},  {"seq", 7},           {"tables", 2},    {"target_seq", 5}, {"vocab", 19},
      {"width", 16}, {"sliding_window", 3}};
  models::ZooModel model(preset);
  for (const auto& [key, value] : model.settings()) {
    if (const auto limit = limits.find(key); limit != limits.end())
      model.set(key, std::to_string(std::min<int64_t>(std::stoll(value), limit->second)));
  }
  return model;
}

/// With dropout, and with sequences and heads that four ranks can share.
inline models::ZooModel divisibleModel(std::string_view preset, int layers = 2) {
  const Metadata sizes = {{"batch", "2"},
                          {"dropout", "0.1"},
                          {"heads", "4"},
                          {"kv_heads", "2"},
                          {"seq", "8"},
                          {"target_seq", "4"},
                          {"layers", std::to_string(layers)}};
  models::ZooModel model = smallModel(preset);
  for (const auto& [key, value] : sizes) {
    if (model.settings().contains(key))
      model.set(key, value);
  }
  return model;
}

/// Lowers the mean of a model's first output by Adam, with two random micro-batches a step.
struct MeanOfOutput {
  explicit MeanOfOutput(const models::ZooModel& model) : task(model.declare(graph)) {
    graph.minimize(mean(task.output), AdamW{.rate = 1e-3, .weightDecay = 0, .clip = 1});
  }

  static Trainer start(const Program& program) {
    Trainer trainer(program, {.seed = 1, .threads = 1});
    trainer.setHyperparameter("loss_scale", 64);
    return trainer;
  }

  StepResult step(Trainer& trainer) const {
    const RandomData data(trainer.program().inputs(), task.ranges, trainer.stepsRun());
    std::array<BatchBuffer, 2> buffers;
    std::vector<Batch> batches;
    for (int i = trainer.dataRank(); i < 2; i += trainer.program().dataRanks()) {
      data.read(i, buffers.at(i));
      batches.push_back(buffers.at(i).batch());
    }
    return trainer.accumulate(batches);
  }

  Graph graph;
  models::Task task;
};

} // namespace ingot::test
