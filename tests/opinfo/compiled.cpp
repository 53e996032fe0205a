#include "tests/opinfo/evaluation.h"
#include "tests/support/device.h"

#include <ingot/init.h>
#include <ingot/ops.h>
#include <ingot/trainer.h>

#include <deque>

namespace ingot::test {

std::vector<Numbers> compiled(Graph& graph, const Inputs& inputs,
                              const std::vector<Tensor>& wanted) {
  StepOptions step;
  for (const Tensor& tensor : wanted)
    graph.output(step.outputs.emplace_back(std::to_string(step.outputs.size())), cast(tensor, f32));
  graph.minimize(sum(graph.root().parameter("unused", {1}, init::zeros())), SGD{.rate = 0}, step);
  Trainer trainer(compile(graph, onTestDevice()), {.threads = 1});

  std::deque<std::vector<float>> floats;
  std::deque<std::vector<int32_t>> integers;
  std::deque<std::vector<uint8_t>> flags;
  Batch batch;
  for (const TensorInfo& input : trainer.program().inputs()) {
    const auto& [dtype, numbers] = inputs.at(input.name);
    if (dtype == f32)
      batch.emplace_back(input.name, floats.emplace_back(numbers.begin(), numbers.end()));
    else if (dtype == i32)
      batch.emplace_back(input.name, integers.emplace_back(numbers.begin(), numbers.end()));
    else
      batch.emplace_back(input.name, flags.emplace_back(numbers.begin(), numbers.end()));
  }
  trainer.step(batch);
  std::vector<Numbers> results;
  for (const std::string& name : step.outputs) {
    const std::vector<float> values = trainer.output(name);
    results.emplace_back(values.begin(), values.end());
  }
  return results;
}

} // namespace ingot::test
