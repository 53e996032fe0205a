#include "tests/conformance/tensor_group.h"

#include "frontend/core/export.h"
#include "ir/sharding.h"
#include "ir/split_hint.h"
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

/// For each position of a rank's axis, its position on the whole axis; -1 for padding.
std::vector<int64_t> positionsOf(const ir::Split& split, int64_t rank) {
  std::vector<int64_t> positions;
  int64_t start = 0;
  for (int64_t length : split.segments) {
    const int64_t part = llvm::divideCeilSigned(length, split.group.size);
    for (int64_t i = rank * part; i < (rank + 1) * part; ++i)
      positions.push_back(i < length ? start + i : -1);
    start += length;
  }
  return positions;
}

} // namespace

TensorGroup::TensorGroup(const Graph& graph, const Options& options) {
  detail::GraphRecord& record = *detail::Access::record(graph);
  compiled_ = detail::exportModule(record);
  ir::Options{.precision = detail::elementType(record.context, options.precision)}.storeIn(
      *compiled_);
  ir::Sharding{.ranks = options.ranks,
               .tensorParallel = options.ranks,
               .sequenceParallel = options.sequenceParallel}
      .storeIn(*compiled_);
  auto keep = [&](llvm::StringRef pass, mlir::ModuleOp after) {
    if (pass == "form-fma")
      partitioned_ = after.clone();
  };
  if (mlir::failed(passes::runPipeline(*compiled_, keep)))
    throw Error("the pipeline failed");
  ranks_.assign(options.ranks, ir::Interpreter(*compiled_));
  run(ir::kInitialize, {});
}

Observation TensorGroup::step(const Observation& inputs) {
  set(ir::kMicroBatches, {kMicroBatches});
  for (ir::Phase phase : {ir::Phase::count, ir::Phase::accumulate}) {
    for (int i = 0; i < kMicroBatches; ++i) {
      set(ir::kMicroBatch, {static_cast<double>(i)});
      set(ir::kRandomStream, {3, 0, static_cast<double>(steps_), static_cast<double>(i)});
      run(ir::entryName(kStep, phase), inputs);
    }
  }
  run(ir::entryName(kStep, ir::Phase::apply), inputs);
  ++steps_;

  Observation seen;
  for (ir::StateOp state : compiled_->getOps<ir::StateOp>()) {
    const ir::Role role = state.getRole();
    if (role == ir::Role::control)
      continue;
    const std::string key = state.getKey().value_or(state.getSymName()).str();
    const std::vector<float> whole = wholeOf(state);
    if (role == ir::Role::parameter || role == ir::Role::user)
      seen["weight/" + key] = whole;
    else if (role == ir::Role::gradient || role == ir::Role::output)
      seen[ir::stringifyRole(role).str() + "/" + key] = whole;
    else if (key == "loss" || key == "grad_norm")
      seen[key] = whole;
  }
  seen["evaluation"] = floats(run(ir::entryName(kStep, ir::Phase::evaluate), inputs).front());
  for (const ir::Array& output : run(ir::kPredict, inputs))
    llvm::append_range(seen["predictions"], floats(output));
  return seen;
}

ir::Arrays TensorGroup::run(llvm::StringRef entry, const Observation& inputs) {
  ir::Function function = ir::Symbols(*compiled_).entry(entry);
  if (!function)
    return {};
  ir::NamedArrays arrays;
  for (mlir::BlockArgument input : function.getArguments()) {
    const std::string name = ir::inputName(input).str();
    ir::Array& array = arrays[name] = ir::Array(ir::shapeOf(input));
    std::ranges::copy(inputs.at(name), array.elements.begin());
  }
  const std::vector<ir::Arrays> results =
      ir::Interpreter::runTogether(ranks_, function, std::vector(ranks_.size(), arrays));
  for (const ir::Arrays& other : results)
    for (auto [first, own] : llvm::zip(results.front(), other))
      EXPECT_EQ(own.elements, first.elements) << entry.str();
  return results.front();
}

void TensorGroup::set(llvm::StringRef control, const std::vector<double>& elements) {
  for (ir::Interpreter& rank : ranks_)
    if (auto state = rank.state.find(control); state != rank.state.end())
      state->second.elements = elements;
}

std::vector<float> TensorGroup::wholeOf(ir::StateOp state) const {
  const std::string name = state.getSymName().str();
  const ir::Partition partition = ir::Partition::of(state);
  if (partition.isWhole()) {
    for (const ir::Interpreter& rank : ranks_)
      EXPECT_EQ(rank.state.at(name).elements, ranks_.front().state.at(name).elements) << name;
    return floats(ranks_.front().state.at(name));
  }
  const ir::Split& split = partition.splits.front();
  ir::Array whole(partition.shape, NAN);
  for (int64_t rank = 0; rank < std::ssize(ranks_); ++rank) {
    const ir::Array& part = ranks_[rank].state.at(name);
    const std::vector<int64_t> positions = positionsOf(split, rank);
    ir::forEachIndex(part.shape, [&](const ir::Dims& index) {
      ir::Dims place = index;
      place[split.axis] = positions.at(index[split.axis]);
      if (place[split.axis] >= 0)
        whole.at(place) = part.at(index);
      else
        EXPECT_EQ(part.at(index), 0) << "in the padding of " << name;
    });
  }
  return floats(whole);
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
    ir::SplitHint{.axis = axis, .segments = segments, .padded = true}.storeIn(
        record.symbols.state(path));
  }
}

} // namespace ingot::test
