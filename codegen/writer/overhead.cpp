#include "codegen/writer/overhead.h"

#include "codegen/cpu/library.h"
#include "codegen/cpu/lowering.h"
#include "codegen/cuda/gemm.h"
#include "codegen/cuda/library_attention.h"
#include "codegen/writer/sharding_writer.h"
#include "passes/passes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

namespace ingot::codegen {

Overhead::Overhead(mlir::MLIRContext& context, Target target, int64_t threads)
    : target_(std::move(target)), threads_(threads) {
  // No dialect may be loaded while passes run.
  context.loadDialect<mlir::arith::ArithDialect, mlir::math::MathDialect>();
  if (std::holds_alternative<cpu::Target>(target_))
    cpu::loadKernelDialects(context);
}

int64_t Overhead::operator()(mlir::ModuleOp module) {
  return std::visit([&](const auto& target) { return bytesFor(module, target); }, target_);
}

int64_t Overhead::bytesFor(mlir::ModuleOp module, const cpu::Target& target) {
  int64_t most = 0;
  for (const ir::FusionOp fusion : passes::collect<ir::FusionOp>(module)) {
    const Kernel kernel = Kernel::describe(fusion);
    const auto [known, isNew] = scratchBytes_.try_emplace(kernel.fingerprint());
    if (isNew)
      known->second = cpu::Library::scratchOf(*module.getContext(), kernel, target);
    most = std::max(most, known->second);
  }
  return threads_ * most;
}

int64_t Overhead::bytesFor(mlir::ModuleOp module, const cuda::Target& target) {
  uint64_t forMatmuls = 0;
  uint64_t forAttention = 0;
  for (ir::FusionOp fusion : passes::collect<ir::FusionOp>(module)) {
    if (fusion.getKind() == ir::FusionKind::matmul ? forMatmuls > 0
                                                   : fusion.getKind() != ir::FusionKind::attention)
      continue;
    const Job job{fusion, Kernel::describe(fusion), std::make_unique<format::CallT>()};
    job.call->arguments.resize(job.kernel.arguments.size());
    if (cuda::gemmFor(job))
      forMatmuls = cuda::workspaceBytes(target);
    if (const std::optional<format::AttentionT> attention = cuda::libraryAttentionFor(job))
      forAttention = std::max(forAttention, cuda::workspaceBytes(*attention));
  }
  return static_cast<int64_t>(forMatmuls + forAttention + gpuStagingBytes(module));
}

} // namespace ingot::codegen
