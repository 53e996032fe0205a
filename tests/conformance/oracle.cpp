#include "tests/conformance/oracle.h"

#include "frontend/graph/to_module.h"
#include "passes/debug/interpreted_run.h"
#include "passes/pipeline.h"
#include "tests/support/device.h"
#include "tests/support/expectations.h"
#include "tests/support/tolerance.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>

namespace ingot::test {
namespace {

constexpr uint64_t kSeed = (uint64_t{5} << 32U) + 7;
constexpr llvm::StringLiteral kStep = "train";

/// A small rate keeps a gradient's error out of the weights; the clip makes the norm matter.
constexpr SGD kOptimizer = {.rate = 0.125, .clip = 1};

/// Runs as much of a step as the module holds at its stage.
Observation observeModule(mlir::ModuleOp module, const ir::NamedArrays& inputs) {
  Observation seen = passes::InterpretedRun(module, {.seed = kSeed}).step(kStep, {inputs});
  seen.erase("grad_norm");
  return seen;
}

template <class Element> std::vector<Element> elementsOf(const Feed& feed) {
  std::vector<Element> elements(feed.bytes.size() / sizeof(Element));
  std::memcpy(elements.data(), feed.bytes.data(), feed.bytes.size());
  return elements;
}

} // namespace

Experiment::Experiment(const models::ZooModel& model) : Experiment() {
  const models::Task task = model.declare(graph_);
  loss_ = task.loss;
  step_.outputs = {"first"};
  graph_.output("first", task.output);
  BatchBuffer buffer;
  RandomData(task.inputs, task.ranges).read(0, buffer);
  for (const Feed& feed : buffer.batch()) {
    Input& input = inputs_[feed.name];
    input.shape = std::ranges::find(task.inputs, feed.name, &TensorInfo::name)->shape;
    if (feed.dtype == f32)
      input.reals = elementsOf<float>(feed);
    else if (feed.dtype == i32)
      input.integers = elementsOf<int32_t>(feed);
    else
      input.flags = elementsOf<uint8_t>(feed);
  }
}

Tensor Experiment::add(DType dtype, Input input) {
  const std::string name = "input" + std::to_string(inputs_.size());
  const Tensor tensor = graph_.input(name, dtype, input.shape);
  inputs_[name] = std::move(input);
  return tensor;
}

Tensor Experiment::input(const Shape& shape, std::vector<float> values) {
  while (std::ssize(values) < elementCount(shape))
    values.push_back(static_cast<float>(draw(1 << 24)) * 0x1p-23F - 1);
  step_.inputGradients.push_back("input" + std::to_string(inputs_.size()));
  return add(f32, {.shape = shape, .reals = std::move(values)});
}

Tensor Experiment::integers(const Shape& shape, int64_t bound) {
  std::vector<int32_t> values(elementCount(shape));
  for (int32_t& value : values)
    value = static_cast<int32_t>(draw(bound));
  return add(i32, {.shape = shape, .integers = std::move(values)});
}

Tensor Experiment::parameter(const Shape& shape, double deviation) {
  return scope().parameter("weight", shape, init::normal(deviation));
}

void Experiment::observe(const Tensor& value) {
  step_.outputs.push_back(std::to_string(step_.outputs.size()));
  graph_.output(step_.outputs.back(), value);
  if (value.dtype() == i32)
    integerOutputs_.insert(step_.outputs.back());
  const Tensor projection = sum(cast(value, f32) * input(value.shape()));
  step_.inputGradients.pop_back();
  loss_ = loss_.defined() ? loss_ + projection : projection;
}

void Experiment::finish() {
  if (!std::exchange(finished_, true))
    graph_.minimize(loss_, kOptimizer, step_);
}

const Graph& Experiment::graph() {
  finish();
  return graph_;
}

Observation Experiment::inputs() const {
  Observation values;
  for (const auto& [name, input] : inputs_) {
    values[name] = input.reals;
    values[name].insert(values[name].end(), input.integers.begin(), input.integers.end());
    values[name].insert(values[name].end(), input.flags.begin(), input.flags.end());
  }
  return values;
}

std::vector<std::pair<std::string, Observation>> Experiment::interpretStages(DType precision,
                                                                             bool all) {
  finish();
  ir::NamedArrays arrays;
  for (const auto& [name, input] : inputs_) {
    ir::Array& array = arrays[name] = ir::Array(input.shape);
    std::ranges::copy(input.reals, array.elements.begin());
    std::ranges::copy(input.integers, array.elements.begin());
    std::ranges::copy(input.flags, array.elements.begin());
  }
  detail::GraphRecord& record = *detail::Access::record(graph_);
  const mlir::OwningOpRef<mlir::ModuleOp> module = detail::exportModule(record);
  ir::kOptions.set(*module, ir::kOptions.of(*module)
                                .withPrecision(ir::elementType(record.context, precision))
                                .withDevice(isOnGpu() ? ir::Device::cuda : ir::Device::cpu));

  std::vector<std::pair<std::string, Observation>> stages;
  auto observe = [&](llvm::StringRef pass, mlir::ModuleOp after) {
    if (all || pass == passes::kLastArithmeticPass)
      stages.emplace_back(pass, observeModule(after, arrays));
  };
  observe("frontend", *module);
  EXPECT_TRUE(mlir::succeeded(passes::runPipeline(*module, observe)));
  return stages;
}

std::vector<std::pair<std::string, Observation>> Experiment::interpretEveryStage(DType precision) {
  return interpretStages(precision, true);
}

Observation Experiment::interpret(DType precision) {
  return interpretStages(precision, false).at(0).second;
}

Observation Experiment::run(CompileOptions options, int threads) {
  finish();
  options.lossScaling = false;
  const Program program = compile(graph_, onTestDevice(options));
  Trainer trainer(program, {.seed = kSeed, .threads = threads});
  Batch batch;
  for (const TensorInfo& info : program.inputs()) {
    const Input& input = inputs_.at(info.name);
    if (info.dtype == f32)
      batch.emplace_back(info.name, input.reals);
    else if (info.dtype == i32)
      batch.emplace_back(info.name, input.integers);
    else
      batch.emplace_back(info.name, input.flags);
  }

  Observation observation = {{"loss", {trainer.step(batch).loss}}};
  for (const std::string& name : step_.outputs) {
    if (integerOutputs_.contains(name)) {
      // Rounded, as the interpreter's are.
      const std::vector<int32_t> integers = trainer.outputIntegers(name);
      observation["output/" + name].assign(integers.begin(), integers.end());
    } else {
      observation["output/" + name] = trainer.output(name);
    }
  }
  for (const std::string& name : step_.inputGradients)
    observation["gradient/" + name] = trainer.gradient(name);
  for (const TensorInfo& parameter : program.parameters()) {
    observation["gradient/" + parameter.name] = trainer.gradient(parameter.name);
    observation["weight/" + parameter.name] = trainer.get(parameter.name);
  }
  for (ir::StateOp state : detail::Access::record(graph_)->module->getOps<ir::StateOp>())
    if (state.getRole() == ir::Role::user)
      observation["state/" + state.getSymName().str()] = trainer.get(state.getSymName());
  return observation;
}

void expectClose(const Observation& actual, const Observation& expected, double tolerance) {
  // The loss and the gradients are sums of terms of either sign, and may cancel to nothing, so
  // each is held against the size of what it was summed from.
  double outputs = 0;
  double gradients = 0;
  for (const auto& [name, values] : expected) {
    double& total = name.starts_with("gradient/") ? gradients : outputs;
    total = std::hypot(total, norm(values));
  }
  for (const auto& [name, values] : expected) {
    ASSERT_TRUE(actual.contains(name)) << name;
    const double floor = name == "loss"                  ? outputs
                         : name.starts_with("gradient/") ? gradients / 10
                                                         : 1;
    EXPECT_LE(relativeError(actual.at(name), values, floor), tolerance) << name;
  }
}

void expectOnBoth(Experiment& experiment, const std::function<void(const Observation&)>& check,
                  DType precision) {
  for (const bool interprets : {true, false}) {
    SCOPED_TRACE(interprets ? "in the interpreter" : "on the device");
    check(interprets ? experiment.interpret(precision) : experiment.run({.precision = precision}));
  }
}

void expectConforms(Experiment& experiment, DType precision, int64_t terms) {
  SCOPED_TRACE(toString(precision));
  const Observation expected = experiment.interpret(precision);
  const Observation actual = experiment.run({.precision = precision});
  expectClose(actual, expected, tolerance(precision, {.roundings = 4, .terms = terms}));
  if (precision == bf16)
    expectSameBitsInPairs(experiment, actual);
}

void expectSameBitsInPairs(Experiment& experiment, const Observation& expected) {
  if (isOnGpu())
    return;
  const Observation actual = experiment.run({.precision = bf16, .arch = "simulated-znver4"});
  for (const auto& [name, values] : expected)
    EXPECT_TRUE(sameBits(actual.at(name), values)) << name << " differs in pairs of bf16";
}

} // namespace ingot::test
