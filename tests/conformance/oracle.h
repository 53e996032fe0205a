// Runs one training step of a graph in the reference interpreter and on the device under test.
#pragma once

#include <ingot/ingot.h>
#include <ingot/models/zoo.h>

#include <functional>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

namespace ingot::test {

/// What a step leaves behind: "loss", "output/NAME", "gradient/NAME", "weight/PATH" and
/// "state/PATH".
using Observation = std::map<std::string, std::vector<float>>;

/// A graph under construction, with seeded values for its inputs.
class Experiment {
public:
  explicit Experiment(uint32_t seed = 0) : random_(seed) {}
  /// A model with its own loss, on random data. Its first output is observed.
  explicit Experiment(const models::ZooModel& model);

  Scope scope() { return graph_.root() / names_++; }
  /// Uniform in [0, bound).
  int64_t draw(int64_t bound) { return static_cast<int64_t>(random_() % bound); }

  /// An f32 input whose gradient is observed, uniform in [-1, 1) unless its values are given.
  Tensor input(const Shape& shape, std::vector<float> values = {});
  /// An i32 input, uniform in [0, bound).
  Tensor integers(const Shape& shape, int64_t bound);
  Tensor parameter(const Shape& shape, double deviation = 0.5);
  Tensor parameterAt(std::string_view path) const { return graph_.parameter(path); }
  /// Observes `value`, and adds a random projection of it to the loss.
  void observe(const Tensor& value);

  /// The graph with its step, after which nothing more can be observed, and its inputs' values.
  const Graph& graph();
  Observation inputs() const;

  /// The observation after each pass, with the pass's name, from "frontend" on.
  std::vector<std::pair<std::string, Observation>> interpretEveryStage(DType precision);
  /// The observation from the IR that the kernels are made of.
  Observation interpret(DType precision);
  /// On the device under test.
  Observation run(CompileOptions options = {}, int threads = 2);

private:
  struct Input {
    Shape shape;
    std::vector<float> reals;
    std::vector<int32_t> integers;
    std::vector<uint8_t> flags;
  };

  Tensor add(DType dtype, Input input);
  void finish();
  std::vector<std::pair<std::string, Observation>> interpretStages(DType precision, bool all);

  Graph graph_;
  std::mt19937 random_;
  int names_ = 0;
  std::map<std::string, Input> inputs_;
  StepOptions step_;
  std::set<std::string> integerOutputs_;
  Tensor loss_;
  bool finished_ = false;
};

/// Each of the entries of `expected` is in `actual`, within `tolerance` of it.
void expectClose(const Observation& actual, const Observation& expected, double tolerance);

/// Calls `check` on the interpreter's observation, and on the device's.
void expectOnBoth(Experiment& experiment, const std::function<void(const Observation&)>& check,
                  DType precision = f32);

/// The device gives the interpreter's results, for sums of up to `terms` terms.
void expectConforms(Experiment& experiment, DType precision, int64_t terms);

/// The kernels of a CPU with bf16 dot products, with the instruction's model standing in, give the
/// bits that this machine's gave in bf16.
void expectSameBitsInPairs(Experiment& experiment, const Observation& expected);

} // namespace ingot::test
