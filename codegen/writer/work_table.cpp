#include "codegen/writer/work_table.h"

#include "ir/module.h"

#include <fmt/format.h>

namespace ingot::codegen {
namespace {

std::string spellingOf(mlir::Type element) {
  std::string name;
  llvm::raw_string_ostream(name) << element;
  return name;
}

/// A matrix's shape, followed by T if it is column-major.
std::string describeMatrix(const Kernel& kernel, mlir::Value operand) {
  const bool isTransposed =
      llvm::any_of(kernel.leavesBehind(kernel.input(operand)), [&](mlir::BlockArgument leaf) {
        const ir::Dims& strides = kernel.leafOf(leaf).at.strides;
        return strides.size() > 1 && strides.back() > 1 && strides.end()[-2] == 1;
      });
  return ir::describe(ir::shapeOf(operand)) + (isTransposed ? "T" : "");
}

std::string shapeOf(const Kernel& kernel) {
  if (kernel.kind == ir::FusionKind::matmul || kernel.kind == ir::FusionKind::grouped) {
    const mlir::Value lhs = kernel.anchor->getOperand(0);
    return fmt::format("{} {} x {}", spellingOf(ir::elementOf(lhs)), describeMatrix(kernel, lhs),
                       describeMatrix(kernel, kernel.anchor->getOperand(1)));
  }
  return fmt::format("{} {}", spellingOf(kernel.stores.front().element),
                     ir::describe(kernel.space));
}

bool isBackward(ir::FusionOp fusion) {
  return llvm::any_of(fusion.getRegion().front(),
                      [](mlir::Operation& op) { return op.hasAttr(ir::kBackward); });
}

} // namespace

int32_t WorkTable::add(const Job& job) {
  format::WorkT work;
  work.kind = ir::stringifyFusionKind(job.kernel.kind);
  work.shape = shapeOf(job.kernel);
  work.flops = job.flops;
  work.bytes = job.bytes;
  work.backward = isBackward(job.fusion);
  const auto [known, isNew] = positions_.try_emplace(
      fmt::format("{} {} {} {} {}", work.kind, work.shape, work.flops, work.bytes, work.backward),
      program_.works.size());
  if (isNew)
    append(program_.works) = std::move(work);
  return known->second;
}

} // namespace ingot::codegen
