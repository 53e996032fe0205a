#include "runtime/program/verify_cuda.h"

#include "runtime/base/elements.h"
#include "runtime/program/attention.h"
#include "runtime/program/reader.h"
#include "runtime/program/require.h"

#include <algorithm>
#include <limits>

namespace ingot {

namespace {

using format::Element;

// The limits of a launch.
constexpr uint32_t kMaxBlockThreads = 1024;
constexpr uint64_t kMaxGridX = std::numeric_limits<int32_t>::max();
constexpr uint32_t kMaxGridY = 65535;
constexpr uint64_t kMaxParameterBytes = 32764;

/// With less, cuBLASLt can miscompute (NVIDIA's bug 5728938).
constexpr uint64_t kScaleAlignment = 16;

void verifyCall(const format::Program& program, const format::Call& call) {
  const format::Kernel& kernel = *program.kernels()->Get(call.kernel());
  const uint64_t arguments = items(call.arguments()).size();
  require(call.tasks() <= kMaxGridX, "a launch has too many tasks", text(kernel.name()));
  require(arguments > 0 && arguments * kernel.calls() * sizeof(uint64_t) <= kMaxParameterBytes,
          "a call has no arguments or too many", text(kernel.name()));
}

void verifyLaunch(const format::Program& program, const format::Launch& launch) {
  const auto& calls = items(launch.calls());
  require(calls.size() > 0, "a launch is empty");
  const format::Call& first = *calls[0];
  verifyCall(program, first);
  require(calls.size() <= program.kernels()->Get(first.kernel())->calls(),
          "a launch has more calls than its kernel takes");
  for (const format::Call* call : calls)
    require(call->kernel() == first.kernel() && call->tasks() == first.tasks() &&
                items(call->arguments()).size() == items(first.arguments()).size(),
            "the calls of a launch differ");
}

bool isInside(const format::Buffer& buffer, Element element, const std::array<int64_t, 4>& sizes,
              const std::array<int64_t, 4>& strides) {
  uint64_t last = 0;
  bool overflows = false;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    uint64_t reach = 0;
    overflows |= __builtin_mul_overflow(sizes[axis] - 1, strides[axis], &reach);
    overflows |= __builtin_add_overflow(last, reach, &last);
  }
  return !overflows && last < buffer.size() / elementSize(dtypeOf(element));
}

void verifyMatrices(const format::Matrices& matrices, int64_t batch, int64_t rows,
                    int64_t columns) {
  require(matrices.element() <= Element::MAX && isFloat(dtypeOf(matrices.element())),
          "a matrix is not of floats");
  const bool isColumnMajor = matrices.row_stride() == 1 && matrices.column_stride() >= rows;
  require((isRowMajor(matrices, columns) || isColumnMajor) && matrices.batch_stride() >= 0,
          "a matrix has impossible strides");

  const uint64_t bytes = elementSize(dtypeOf(matrices.element()));
  require(isInside(*matrices.buffer(), matrices.element(), {batch, rows, columns, 1},
                   {matrices.batch_stride(), matrices.row_stride(), matrices.column_stride(), 0}),
          "a matrix is larger than its buffer");
  require(matrices.buffer()->offset() % bytes == 0, "a matrix is misaligned");
}

/// It is laid out like the result, and so needs the same room and alignment.
void verifyAddend(const format::Gemm& gemm) {
  const format::Buffer& addend = *gemm.addend();
  const format::Buffer& result = *gemm.result()->buffer();
  require(gemm.result()->element() == Element::F32 && !gemm.bias() && !gemm.lhs_scale(),
          "a matmul has an addend that it cannot take");
  require(addend.size() >= result.size(), "an addend is larger than its buffer");
  const uint64_t distance =
      std::max(addend.offset(), result.offset()) - std::min(addend.offset(), result.offset());
  require(distance % format::kCudaAlignment == 0 && (distance == 0 || distance >= result.size()),
          "an addend is misaligned, or overlaps a part of the result");
}

void verifyTypes(const format::Gemm& gemm) {
  const DType lhs = dtypeOf(gemm.lhs()->element());
  const DType rhs = dtypeOf(gemm.rhs()->element());
  const DType result = dtypeOf(gemm.result()->element());
  // Beside an F32 result, cuBLASLt would read an fp8 product's bias as bf16.
  require(isFp8(lhs) ? isFp8(rhs) && (isHalf(result) || (result == f32 && !gemm.bias()))
                     : rhs == lhs && (result == lhs || result == f32),
          "a matmul mixes types");
  for (const format::Buffer* scale : {gemm.lhs_scale(), gemm.rhs_scale()}) {
    require((scale != nullptr) == isFp8(lhs), "a matmul has fp8 operands or scales, but not both");
    require(!scale || (scale->size() >= sizeof(float) && scale->offset() % kScaleAlignment == 0),
            "a scale is misaligned, or larger than its buffer");
  }
}

void verifyGemm(const format::Program& program, const format::Gemm& gemm) {
  verifyCall(program, *gemm.fallback());
  require(std::min({gemm.batch(), gemm.rows(), gemm.columns(), gemm.depth()}) > 0 &&
              gemm.batch() <= std::numeric_limits<int32_t>::max(),
          "a matmul has an impossible size");
  const format::Matrices& result = *gemm.result();
  verifyMatrices(*gemm.lhs(), gemm.batch(), gemm.rows(), gemm.depth());
  verifyMatrices(*gemm.rhs(), gemm.batch(), gemm.depth(), gemm.columns());
  verifyMatrices(result, gemm.batch(), gemm.rows(), gemm.columns());
  require(isRowMajor(result, gemm.columns()) && (gemm.batch() == 1 || result.batch_stride() > 0),
          "a matmul's result has impossible strides");
  verifyTypes(gemm);
  if (const format::Buffer* bias = gemm.bias())
    require(bias->size() / elementSize(dtypeOf(result.element())) >=
                static_cast<uint64_t>(gemm.columns()),
            "a bias is larger than its buffer");
  if (gemm.addend())
    verifyAddend(gemm);
}

void verifyAttentionTensor(const format::Space& space, const AttentionTensor& tensor) {
  const format::Buffer* buffer = tensor.buffer;
  require(buffer != nullptr, "a buffer is missing");
  const bool isScratch = buffer->space() == format::kAttentionSpace;
  const uint64_t room =
      isScratch ? space.attention_bytes() : space.state_bytes() + space.transient_bytes();
  require((isScratch || buffer->space() == 0) && buffer->size() <= room &&
              buffer->offset() <= room - buffer->size(),
          "a buffer lies outside its space");
  require(isInside(*buffer, tensor.element, tensor.sizes, tensor.strides),
          "an attention's tensor is larger than its buffer");
  const uint64_t bytes = elementSize(dtypeOf(tensor.element));
  const uint64_t alignment = tensor.element == Element::F32 ? bytes : kAttentionAlignment;
  require(buffer->offset() % alignment == 0 &&
              std::ranges::all_of(std::span(tensor.strides).first(3),
                                  [&](int64_t stride) { return stride * bytes % alignment == 0; }),
          "an attention's tensor is misaligned");
}

void verifyAttention(const format::Program& program, const format::Attention& attention) {
  for (const format::Call* call : *attention.fallback())
    verifyCall(program, *call);
  const auto [least, most] =
      std::minmax({attention.batch(), attention.queries(), attention.keys(), attention.heads(),
                   attention.groups(), attention.size(), attention.value_size()});
  require(least > 0 && most <= std::numeric_limits<int32_t>::max() &&
              attention.heads() % attention.groups() == 0,
          "an attention has an impossible size");
  require(attention.element() == Element::BF16 || attention.element() == Element::F16,
          "an attention is not of 16 bits");
  const format::Space& space = *program.spaces()->Get(0);
  for (const AttentionTensor& tensor : tensorsOf(attention))
    verifyAttentionTensor(space, tensor);
  verifyAttentionTensor(space, {attention.workspace(), Element::F32, {1, 1, 1, 1}, {}});
}

} // namespace

void verifyCuda(const format::Program& program) {
  require(program.spaces()->Get(0)->scratch_bytes() == 0, "it wants scratch on a GPU");
  for (const format::Module* module : items(program.modules()))
    require(module->device() == format::DeviceKind::Cpu || capabilityOf(*module) > 0,
            "a module is for no known GPU", text(module->arch()));
  for (const format::Kernel* kernel : items(program.kernels()))
    require(deviceOf(program, *kernel) == format::DeviceKind::Cpu ||
                (kernel->threads() > 0 && kernel->threads() <= kMaxBlockThreads &&
                 kernel->calls() > 0 && kernel->calls() <= kMaxGridY),
            "a kernel has an impossible grid", text(kernel->name()));
  for (const format::Entry* entry : items(program.entries())) {
    for (const format::Command* command : items(entry->commands())) {
      if (command->device() == format::DeviceKind::Cpu)
        continue;
      if (const format::Gemm* gemm = command->action_as_Gemm())
        verifyGemm(program, *gemm);
      else if (const format::Attention* attention = command->action_as_Attention())
        verifyAttention(program, *attention);
      else if (const format::Launch* launch = command->action_as_Launch())
        verifyLaunch(program, *launch);
    }
  }
}

} // namespace ingot
