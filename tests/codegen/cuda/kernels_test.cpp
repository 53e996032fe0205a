// Each emitter on the simulated GPU, at the shapes where it changes its ways. The inputs are small
// whole numbers, so sums are exact in any order and the CPU's results must come out bit for bit.

#include "tests/codegen/cuda/programs.h"
#include "tests/codegen/cuda/reports.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <random>

namespace ingot::test {
namespace {

class CudaKernels : public ::testing::Test {
protected:
  Tensor numbers(const Shape& shape) { return input(reals_, f32, shape, -4, 4); }
  Tensor integers(const Shape& shape, int least, int most) {
    return input(integers_, i32, shape, least, most);
  }
  void want(const Tensor& value) {
    const std::string name = fmt::format("y{:02}", outputs_.size());
    outputs_[name] = value.dtype();
    graph.output(name, value);
  }

  Program expectCpuResults(DType precision = f32) {
    Program program = compile(graph, onGpu({.precision = precision}));
    const Outputs actual = Trainer(program).predict(batch);
    const Outputs expected = Trainer(compile(graph, {.precision = precision})).predict(batch);
    for (const auto& [name, dtype] : outputs_) {
      if (dtype == i32)
        EXPECT_EQ(actual.integers(name), expected.integers(name)) << name;
      else
        EXPECT_THAT(actual.at(name),
                    ::testing::Pointwise(::testing::Truly(areSame), expected.at(name)))
            << name;
    }
    return program;
  }

  Graph graph;
  Batch batch;

private:
  static bool areSame(const std::tuple<float, float>& pair) {
    const auto [a, b] = pair;
    return a == b || (std::isnan(a) && std::isnan(b));
  }

  template <class T>
  Tensor input(std::deque<std::vector<T>>& store, DType dtype, const Shape& shape, int least,
               int most) {
    std::vector<T>& values = store.emplace_back(
        std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>()));
    for (T& value : values)
      value = static_cast<T>(least + static_cast<int>(random_() % (most - least + 1)));
    batch.emplace_back(fmt::format("x{}", batch.size()), values);
    return graph.input(batch.back().name, dtype, shape);
  }

  std::mt19937 random_{1}; // NOLINT(bugprone-random-generator-seed): tests must repeat.
  std::deque<std::vector<float>> reals_;
  std::deque<std::vector<int32_t>> integers_;
  std::map<std::string, DType> outputs_;
};

TEST_F(CudaKernels, LoopsTakeAnyStrideAndAlignment) {
  want(numbers({5, 64}) * numbers({64}) + numbers({5, 1}));
  want(numbers({3, 7, 11}) - numbers({7, 1}));
  // These differ in nothing but the alignment of their operand.
  for (const int start : {0, 1, 2})
    want(-slice(numbers({4, 40}), 1, start, start + 32));
  want(concat({numbers({6, 3}) + 1, numbers({6, 8}) * 2, numbers({6, 5})}, 1));
  const Tensor whole = integers({300}, -9, 9);
  want(abs(whole * 1000000007) > maximum(whole, 3));
  want(cast(numbers({16}) / numbers({16}), i32));
  want(uniform(graph.root() / "noise", {9, 12}));
  expectCpuResults();
}

TEST_F(CudaKernels, TransposesGoThroughTiles) {
  want(transpose(numbers({70, 33})) + numbers({33, 70}));
  want(permute(numbers({40, 3, 17}), {2, 1, 0}) * permute(numbers({3, 40, 17}), {2, 0, 1}));
  want(!transpose(numbers({32, 64}) > 0));
  want(transpose(numbers({50, 3})));
  expectCpuResults();
}

TEST_F(CudaKernels, RowsOfEveryWidthAreReduced) {
  // Less than a warp, a warp, a block in one batch, and several batches with a ragged end.
  for (const Shape& shape :
       {Shape{67, 2}, {9, 24}, {5, 37}, {6, 768}, {3, 4100}, {2, 9001}, {2, 25000}}) {
    const Tensor x = numbers(shape);
    const Tensor shifted = x - max(x, keep(-1));
    want(shifted * sum(shifted, keep(-1)));
    want(min(x, -1));
  }
  want(max(integers({4, 50}, -9, -1), -1));
  want(max(numbers({40, 8}) / numbers({40, 8}), -1)); // Some rows hold a NaN.
  want(sum(slice(numbers({4, 70}), 1, 1, 65), -1));
  expectCpuResults();
}

TEST_F(CudaKernels, ALongRowIsReadOnce) {
  const Tensor x = numbers({3, 9000});
  const Tensor shifted = x - max(x, keep(-1));
  want(shifted * sum(shifted, keep(-1)));
  const auto counts = countsOf([&] { expectCpuResults(); });
  EXPECT_EQ(counts.at("k000_row").requested, 2 * 3 * 9000 * sizeof(float));
}

TEST_F(CudaKernels, ColumnsOfEveryHeightAreReduced) {
  for (const Shape& shape : {Shape{2, 3, 8}, {1, 37, 5}, {3, 100, 132}, {1, 700, 12}}) {
    const Tensor x = numbers(shape) * numbers({shape[1], 1});
    want(x);
    want(sum(x, 1));
    want(max(x, 1));
  }
  want(min(integers({20, 6}, 1, 99), 0));
  expectCpuResults();
}

TEST_F(CudaKernels, GathersPickRows) {
  want(take(numbers({50, 24}), integers({3, 7}, 0, 49)) + numbers({24}));
  want(take(numbers({9}), integers({300}, 0, 8)));
  want(take(transpose(numbers({8, 12})), integers({1}, 0, 11)));
  expectCpuResults();
}

TEST_F(CudaKernels, ScattersAddInOrder) {
  // Tenths do not add exactly, so any other order shows.
  const std::vector<std::pair<Shape, int64_t>> cases = {{{3, 1028}, 9}, {{2051, 3}, 600}};
  Tensor loss = graph.root().full({}, 0);
  for (const auto& [shape, updates] : cases) {
    const Tensor table = graph.root().parameter(std::to_string(updates), shape, init::zeros());
    const Tensor rows = integers({updates}, std::max<int64_t>(shape[0] - 20, 0), shape[0] - 1);
    loss = loss + sum(take(table, rows) * (numbers({updates, shape[1]}) * 0.1));
  }
  graph.minimize(loss, SGD{});
  Trainer gpu(compile(graph, onGpu()));
  Trainer cpu(compile(graph));
  gpu.step(batch);
  cpu.step(batch);
  for (const std::string& path : graph.parameterPaths())
    EXPECT_EQ(gpu.gradient(path), cpu.gradient(path)) << path;
}

TEST_F(CudaKernels, MatmulsGoToTheLibraryWhereTheirLayoutsAllow) {
  want(matmul(numbers({5, 7}), transpose(numbers({3, 7})), numbers({3})));
  want(matmul(transpose(numbers({2, 3, 4, 6})), numbers({2, 3, 4, 1})));
  want(concat({matmul(numbers({1, 9}), numbers({9, 4})), numbers({1, 3})}, 1));
  want(matmul(graph.root().full({2, 3}, 1), numbers({3, 2})));
  // A repeated matrix, and batch axes that no one stride spans.
  want(matmul(numbers({2, 70, 19}), numbers({1, 19, 66})));
  want(matmul(permute(numbers({2, 5, 3, 4}), {0, 2, 1, 3}), numbers({2, 3, 4, 6})));
  for (const DType precision : {f32, bf16}) {
    const Program program = expectCpuResults(precision);
    const format::Program& contents = contentsOf(program);
    EXPECT_EQ(
        std::ranges::count_if(*contents.entries()->Get(contents.predict())->commands(),
                              [](const format::Command* each) { return each->action_as_Gemm(); }),
        4);
  }
  setenv("INGOT_SIM_ALGORITHMS", "none", 1); // Every product takes its fallback.
  expectCpuResults(f16);
  unsetenv("INGOT_SIM_ALGORITHMS");
}

} // namespace
} // namespace ingot::test
