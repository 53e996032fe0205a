#include "tests/gpu_check/observation.h"

#include "runtime/base/element_types.h"
#include "runtime/base/random.h"
#include "tests/support/tolerance.h"

#include <fmt/core.h>
#include <ingot/runtime.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <fstream>
#include <limits>

namespace ingot::gpu_check {

namespace {

/// Floats in [-1, 1), and booleans of which three in four are true.
class Noise final : public Data {
public:
  explicit Noise(const Program& program) : inputs_(program.inputs()) {}

  int64_t size() const override { return std::numeric_limits<int64_t>::max(); }

  int64_t read(int64_t index, BatchBuffer& buffer) const override {
    const RandomStream random(index);
    uint64_t counter = 0;
    buffer.clear();
    for (const TensorInfo& input : inputs_) {
      const int64_t count = elementCount(input.shape);
      if (input.dtype == boolean)
        std::ranges::generate(buffer.add<uint8_t>(input.name, count),
                              [&] { return random.below(4, counter++); });
      else
        std::ranges::generate(buffer.add<float>(input.name, count),
                              [&] { return (2 * random.uniform(counter++)) - 1; });
    }
    return 1;
  }

private:
  std::vector<TensorInfo> inputs_;
};

/// If this left any trace, the steps after it would show it.
void feedBadIndex(Trainer& trainer, const TokenShape& shape) {
  const std::vector<int32_t> ids(shape.batch * shape.seq, -1);
  try {
    trainer.step({{"ids", ids}, {"labels", ids}});
  } catch (const InputError&) {
    return;
  }
  throw Error("a step took the index -1");
}

std::vector<float> sampleOf(const std::vector<float>& values) {
  constexpr size_t kEnough = 1 << 18;
  // An odd stride meets all columns of most matrices.
  const size_t stride = (values.size() / kEnough) | 1;
  std::vector<float> sample;
  for (size_t i = 0; i < values.size(); i += stride)
    sample.push_back(values[i]);
  return sample;
}

} // namespace

// The two devices round at the same places but sum in different orders, and attention on tensor
// cores rounds its probabilities.
double toleranceOf(DType precision) {
  // Such a difference tips few roundings to fp8.
  if (isFp8(precision))
    return test::tolerance(precision);
  return test::tolerance(precision, {.roundings = precision == f32 ? 256 : 9, .terms = 1024});
}

Observation observe(const Program& program, const Regimen& regimen,
                    const std::filesystem::path& text, const TrainerOptions& options) {
  Trainer trainer(program, options);
  std::unique_ptr<Data> data = std::make_unique<Noise>(program);
  if (program.inputs().front().name == "ids") {
    data = std::make_unique<TextData>(text, program);
    feedBadIndex(trainer, program);
  }

  Observation observation;
  const auto record = [&](const StepReport& report) {
    observation.losses.push_back(report.loss);
    if (report.step > 1)
      return;
    for (const TensorInfo& parameter : program.parameters())
      observation.gradients.push_back(sampleOf(trainer.gradient(parameter.name)));
  };
  train(trainer, *data,
        {.steps = regimen.steps, .microBatches = regimen.microBatches, .onStep = record});
  observation.losses.push_back(static_cast<float>(validate(trainer, *data, {.batches = 1}).loss));
  return observation;
}

Expectation Expectation::load(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  const nlohmann::json fields = nlohmann::json::from_cbor(stream);
  return {{fields.at("steps"), fields.at("micro_batches")},
          fields.at("tolerance"),
          {fields.at("losses"), fields.at("gradients")}};
}

void Expectation::save(const std::filesystem::path& file) const {
  std::ofstream stream(file, std::ios::binary);
  nlohmann::json::to_cbor({{"steps", regimen.steps},
                           {"micro_batches", regimen.microBatches},
                           {"tolerance", tolerance},
                           {"losses", observation.losses},
                           {"gradients", observation.gradients}},
                          stream);
  if (!stream.flush())
    throw Error(fmt::format("cannot write '{}'", file.string()));
}

} // namespace ingot::gpu_check
