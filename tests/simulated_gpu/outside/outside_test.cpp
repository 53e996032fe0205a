// The simulator and our kernels could share a misreading of PTX. These kernels are NVIDIA's own, as
// nvcc compiles them, and are known to be right on real GPUs.

#include "runtime/base/elements.h"
#include "tests/simulated_gpu/self_test/gpu.h"

#include <gtest/gtest.h>

#include <fstream>
#include <numeric>

namespace ingot::sim::test {
namespace {

CUfunction kernelOf(const std::string& file, const char* name) {
  std::ifstream stream(std::string(INGOT_OUTSIDE_PTX) + "/" + file + ".ptx");
  const std::string ptx(std::istreambuf_iterator<char>(stream), {});
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  check(cuModuleLoadData(&module, ptx.c_str()));
  check(cuModuleGetFunction(&kernel, module, name));
  return kernel;
}

/// Small integers, whose products and sums are exact in every type and order.
template <class T> std::vector<T> numbers(size_t count, uint32_t seed) {
  std::vector<T> values(count);
  for (T& value : values) {
    seed = (seed * 1664525) + 1013904223;
    value = static_cast<T>(static_cast<int>(seed >> 16U) % 255 - 127);
  }
  return values;
}

void expectProduct(const char* name, DType type, bool isRowByColumn) {
  // Ragged tiles both ways, and more steps of the depth than the pipeline has stages.
  constexpr size_t kM = 200;
  constexpr size_t kN = 136;
  constexpr size_t kK = 168;
  const Gpu gpu;
  const std::vector<float> a = numbers<float>(kM * kK, 1);
  const std::vector<float> b = numbers<float>(kK * kN, 2);
  const auto upload = [&](const std::vector<float>& values) {
    std::vector<std::byte> bits(values.size() * elementSize(type));
    convertElements(f32, std::as_bytes(std::span(values)), type, bits);
    return gpu.upload(bits);
  };
  CUdeviceptr addresses[] = {Gpu::allocate(kM * kN * sizeof(float)), upload(a), upload(b)};
  int sizes[] = {kM, kN, kK};
  void* arguments[] = {&addresses[0], &addresses[1], &addresses[2],
                       &sizes[0],     &sizes[1],     &sizes[2]};
  check(cuLaunchKernel(kernelOf("cutlass_gemm", name), 2, 2, 1, 128, 1, 1, 48 << 10, gpu.stream,
                       arguments, nullptr));

  std::vector<float> expected(kM * kN);
  for (size_t i = 0; i < kM; ++i)
    for (size_t j = 0; j < kN; ++j)
      for (size_t k = 0; k < kK; ++k)
        expected[(i * kN) + j] +=
            isRowByColumn ? a[(i * kK) + k] * b[(j * kK) + k] : a[(k * kM) + i] * b[(k * kN) + j];
  EXPECT_EQ(gpu.download<float>(addresses[0], kM * kN), expected);
}

TEST(LongOutsideKernels, CutlassMultipliesBf16) { expectProduct("bf16_row_column", bf16, true); }
TEST(LongOutsideKernels, CutlassMultipliesTransposedF16) {
  expectProduct("f16_column_row", f16, false);
}

constexpr size_t kElements = 3072;

template <class T>
std::vector<T> run(const char* name, const std::vector<T>& x, size_t results, unsigned blocks = 3) {
  const Gpu gpu;
  const CUdeviceptr address = Gpu::allocate(results * sizeof(T));
  check(gpu.launch(kernelOf("cub_reductions", name), {256, blocks}, address, gpu.upload(x)));
  return gpu.download<T>(address, results);
}

template <class T, class Op> std::vector<T> reduced(const std::vector<T>& x, int length, Op op) {
  std::vector<T> results;
  for (auto first = x.begin(); first != x.end(); first += length)
    results.push_back(std::reduce(first + 1, first + length, *first, op));
  return results;
}

TEST(LongOutsideKernels, CubSumsByEachAlgorithm) {
  const std::vector<float> x = numbers<float>(kElements, 3);
  for (const char* name : {"sum_by_warps", "sum_by_raking", "sum_commutatively"})
    EXPECT_EQ(run(name, x, 3), reduced(x, 1024, std::plus())) << name;
  EXPECT_EQ(run("sum_of_eights", x, kElements / 8, 12), reduced(x, 8, std::plus()));
}

TEST(LongOutsideKernels, CubFindsMaximaAndRunningSums) {
  std::vector<int> x = numbers<int>(kElements, 4);
  // One greatest element in each block, and only negative ones in the last.
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = (x[i] * 4096) + static_cast<int>(i) - (i >= 2048 ? 1 << 20 : 0);
  EXPECT_EQ(run("maximum_of_integers", x, 3), reduced(x, 1024, std::ranges::max));

  std::vector<int> sums(x.size());
  for (int first = 0; first < std::ssize(x); first += 1024)
    std::partial_sum(x.begin() + first, x.begin() + first + 1024, sums.begin() + first);
  EXPECT_EQ(run("running_sum", x, kElements), sums);
}

} // namespace
} // namespace ingot::sim::test
