#include "tests/conformance/tensor_group.h"

#include "frontend/driver/sharding.h"
#include "frontend/graph/to_module.h"
#include "passes/pipeline.h"
#include "tests/conformance/random_graph.h"

#include <gtest/gtest.h>

namespace ingot::test {
namespace {

constexpr llvm::StringLiteral kStep = "train";
constexpr int kMicroBatches = 2;

std::vector<float> floats(const ir::Array& array) {
  return {array.elements.begin(), array.elements.end()};
}

} // namespace

TensorGroup::TensorGroup(const Graph& graph, const Options& options)
    : TensorGroup(graph,
                  {.ranks = options.ranks,
                   .tensorParallel = options.ranks,
                   .sequenceParallel = options.sequenceParallel},
                  options.precision) {}

TensorGroup::TensorGroup(const Graph& graph, const Sharding& sharding, DType precision) {
  detail::GraphRecord& record = *detail::Access::record(graph);
  compiled_ = detail::exportModule(record);
  if (precision == fp8)
    ir::kFp8.set(*compiled_);
  const mlir::Type rounding = ir::elementType(record.context, precision == fp8 ? bf16 : precision);
  ir::kOptions.set(*compiled_, ir::kOptions.of(*compiled_).withPrecision(rounding));
  detail::storeSharding(*compiled_, sharding);
  auto keep = [&](llvm::StringRef pass, mlir::ModuleOp after) {
    if (pass == passes::kLastArithmeticPass)
      partitioned_ = after.clone();
  };
  if (mlir::failed(passes::runPipeline(*compiled_, keep)))
    throw Error("the pipeline failed");
  run_ = std::make_unique<passes::InterpretedRun>(*compiled_,
                                                  passes::InterpretedRun::Options{.seed = 3});
}

Observation TensorGroup::step(const Observation& inputs) {
  ir::NamedArrays arrays;
  for (ir::Function entry : compiled_->getOps<ir::Function>()) {
    for (mlir::BlockArgument input : entry.getArguments()) {
      const std::string name = ir::inputName(input).str();
      ir::Array& array = arrays[name] = ir::Array(ir::shapeOf(input));
      std::ranges::copy(inputs.at(name), array.elements.begin());
    }
  }
  Observation seen = run_->step(kStep, std::vector(kMicroBatches, arrays));
  seen["evaluation"] = floats(run_->run(ir::Phase::evaluate, arrays, kStep).front());
  for (const ir::Array& output : run_->run(ir::Phase::predict, arrays))
    llvm::append_range(seen["predictions"], floats(output));
  EXPECT_EQ(run_->flaws(), std::vector<std::string>());
  return seen;
}

void growHintedGraph(Experiment& e, bool smooth) {
  e.observe(e.parameter({2}));
  growRandomGraph(e, 16, smooth);
  detail::GraphRecord& record = *detail::Access::record(e.graph());
  for (const auto& [path, read] : record.parameters) {
    if (ir::rankOf(read) == 0 || (path != record.parameters.begin()->first && e.draw(4) == 0))
      continue;
    const int64_t axis = e.draw(ir::rankOf(read));
    const int64_t size = ir::shapeOf(read)[axis];
    const int64_t first = e.draw(3) == 0 ? e.draw(size) : 0;
    const ir::Dims segments = first > 0 ? ir::Dims{first, size - first} : ir::Dims{size};
    ir::kSplitHint.set(record.symbols.state(path), ir::MeshAxes::tensor, axis, segments, 1, true);
  }
}

} // namespace ingot::test
