// The arithmetic: products and sums in f32, and one rounding to D's type.

#include "tests/simulated_gpu/cublaslt/problem.h"
#include "tests/simulated_gpu/extensions.h"
#include "tests/simulated_gpu/ptx/instructions/fp8.h"
#include "tests/simulated_gpu/ptx/instructions/half.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <thread>
#include <utility>
#include <vector>

namespace ingot::sim::cublaslt {

namespace {

float rounded(cudaDataType type, float value) {
  if (type == CUDA_R_32F)
    return value;
  return type == CUDA_R_16F ? F16::widen(F16::narrow(value)) : Bf16::widen(Bf16::narrow(value));
}

/// An operand in device memory.
class Matrices {
public:
  Matrices(CUdeviceptr address, const Layout& layout)
      : layout_(layout), memory_(ingotSimMemory(address, extentOf(layout))) {}

  bool exists() const { return memory_ != nullptr; }

  float get(int64_t batch, int64_t row, int64_t column) const {
    const int64_t at = position(batch, row, column);
    if (layout_.type == CUDA_R_32F)
      return static_cast<const float*>(memory_)[at];
    if (bytesOf(layout_.type) == 1)
      return (layout_.type == CUDA_R_8F_E4M3 ? E4m3::widen : E5m2::widen)(
          static_cast<const uint8_t*>(memory_)[at]);
    const uint16_t bits = static_cast<const uint16_t*>(memory_)[at];
    return layout_.type == CUDA_R_16F ? F16::widen(bits) : Bf16::widen(bits);
  }

  void set(int64_t batch, int64_t row, int64_t column, float value) const {
    const int64_t at = position(batch, row, column);
    if (layout_.type == CUDA_R_32F)
      static_cast<float*>(memory_)[at] = value;
    else
      static_cast<uint16_t*>(memory_)[at] =
          layout_.type == CUDA_R_16F ? F16::narrow(value) : Bf16::narrow(value);
  }

  /// One matrix after its operation, dense and column-major.
  std::vector<float> widened(int64_t batch, int32_t operation) const {
    std::vector<float> values(layout_.rows * layout_.columns);
    for (int64_t column = 0; column < layout_.columns; ++column) {
      for (int64_t row = 0; row < layout_.rows; ++row)
        values[operation == CUBLAS_OP_N ? (column * layout_.rows) + row
                                        : (row * layout_.columns) + column] =
            get(batch, row, column);
    }
    return values;
  }

private:
  int64_t position(int64_t batch, int64_t row, int64_t column) const {
    return (batch * layout_.batchStride) + (column * layout_.leading) + row;
  }

  Layout layout_;
  void* memory_;
};

bool addsBackwards(const Matmul& matmul) {
  static bool isOdd = false;
  const Flaw flaw = matmul.algorithm.flaw;
  if (flaw == Flaw::varying)
    return isOdd = !isOdd;
  return flaw == Flaw::slow ||
         (flaw == Flaw::countsSms && matmul.problem.operation.smCountTarget > 0);
}

/// A times one column of B. The first part's sum starts from `part`.
std::vector<float> multiply(const Matmul& matmul, std::span<const float> a, const float* column,
                            std::vector<float> part, bool isBackwards) {
  const int64_t m = matmul.problem.m();
  const int64_t depth = matmul.problem.k();
  const int64_t splits = matmul.algorithm.splits;
  const int64_t terms =
      (depth + (matmul.algorithm.flaw == Flaw::unevenLoses ? 0 : splits - 1)) / splits;
  const cudaDataType partType = matmul.algorithm.reduction == CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE
                                    ? matmul.problem.d.type
                                    : CUDA_R_32F;
  std::vector<float> total(m);
  for (int64_t split = 0; split < splits; ++split) {
    for (int64_t term = split * terms; term < std::min(depth, (split + 1) * terms); ++term) {
      const int64_t k = isBackwards ? depth - 1 - term : term;
      const float factor = column[k];
      for (int64_t row = 0; row < m; ++row)
        part[row] += a[(k * m) + row] * factor;
    }
    for (int64_t row = 0; row < m; ++row)
      total[row] += rounded(partType, std::exchange(part[row], 0));
  }
  return total;
}

} // namespace

void Matmul::run() const {
  const Matrices left(a, problem.a);
  const Matrices right(b, problem.b);
  const Matrices addend(c, problem.c);
  const Matrices result(d, problem.d);
  const Matrices bias(problem.operation.bias, {problem.biasType(), problem.m(), 1, problem.m()});
  void* scratch = ingotSimMemory(workspace, workspaceBytes);
  if (!left.exists() || !right.exists() || !addend.exists() || !result.exists() ||
      (problem.hasBias() && !bias.exists()) || (workspaceBytes > 0 && !scratch)) {
    ingotSimFault(CUDA_ERROR_ILLEGAL_ADDRESS, "a matmul's memory was freed before it ran");
    return;
  }
  if (algorithm.flaw == Flaw::faulting) {
    ingotSimFault(CUDA_ERROR_ILLEGAL_ADDRESS, "INGOT_SIM_ALGORITHMS is 'faulting'");
    return;
  }
  if (algorithm.flaw == Flaw::slow)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const bool isBackwards = addsBackwards(*this);
  const bool addsFirst = algorithm.flaw == Flaw::addsFirst && beta != 0;
  // So that whoever keeps anything in the workspace notices.
  if (algorithm.workspaceBytes > 0)
    std::memset(scratch, 0xff, algorithm.workspaceBytes);

  float scale = alpha;
  for (const CUdeviceptr address : {problem.operation.scaleA, problem.operation.scaleB})
    if (const Matrices each(address, {CUDA_R_32F, 1, 1, 1}); each.exists())
      scale *= each.get(0, 0, 0);

  for (int64_t batch = 0; batch < problem.d.batch; ++batch) {
    const std::vector<float> denseA = left.widened(batch, problem.operation.transposeA);
    const std::vector<float> denseB = right.widened(batch, problem.operation.transposeB);
    for (int64_t column = 0; column < problem.n(); ++column) {
      std::vector<float> start(problem.m());
      for (int64_t row = 0; addsFirst && row < problem.m(); ++row)
        start[row] = beta * addend.get(batch, row, column);
      std::vector<float> sums =
          multiply(*this, denseA, &denseB[column * problem.k()], std::move(start), isBackwards);
      if (algorithm.flaw == Flaw::wrong && column == problem.n() - 1)
        sums.back() -= denseA.back() * denseB.back();
      for (int64_t row = 0; row < problem.m(); ++row) {
        float value = scale * sums[row];
        // Nothing promises that the scaled sum rounds before C is added.
        if ((beta != 0 && !addsFirst) || algorithm.flaw == Flaw::readsC)
          value = std::fma(scale, sums[row], beta * addend.get(batch, row, column));
        if (problem.hasBias())
          value += bias.get(0, row, 0);
        result.set(batch, row, column, value);
      }
    }
  }
}

} // namespace ingot::sim::cublaslt
