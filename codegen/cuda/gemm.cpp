#include "codegen/cuda/gemm.h"

#include "codegen/backend/addresses.h"
#include "codegen/cuda/source/grid.h"
#include "codegen/cuda/source/printer.h"
#include "ir/analysis/addend.h"

namespace ingot::codegen::cuda {
namespace {

/// The one stride that steps through all axes before the matrix; 0 if there is none.
int64_t batchStride(const ir::Layout& at) {
  int64_t stride = 0;
  int64_t count = 1;
  for (int64_t axis = std::ssize(at.sizes) - 3; axis >= 0; --axis) {
    if (count == 1)
      stride = at.strides[axis];
    else if (at.sizes[axis] > 1 && at.strides[axis] != count * stride)
      return 0;
    count *= at.sizes[axis];
  }
  return stride;
}

/// Null unless either the rows or the columns are contiguous, and no matrix is repeated.
std::unique_ptr<format::MatricesT> matricesOf(const Job& job, unsigned argument,
                                              const ir::Layout& at) {
  const llvm::ArrayRef<int64_t> sizes = at.sizes;
  const int64_t rows = sizes.end()[-2];
  const int64_t columns = sizes.back();
  auto matrices = std::make_unique<format::MatricesT>();
  matrices->buffer = std::make_unique<format::Buffer>(job.call->arguments[argument]);
  matrices->element = elementFor(ir::elementOf(job.kernel.arguments[argument].tensor));
  matrices->batch_stride = batchStride(at);
  // An axis of size 1 has whichever stride suits.
  const int64_t across = columns == 1 ? 1 : at.strides.back();
  const int64_t down = rows > 1 ? at.strides.end()[-2] : across == 1 ? columns : 1;
  matrices->row_stride = down;
  matrices->column_stride = across;

  const bool isMatrix = (across == 1 && down >= columns) || (down == 1 && across >= rows);
  const bool isBatch = matrices->batch_stride != 0 || ir::product(sizes.drop_back(2)) == 1;
  const bool fits = std::max({rows, columns, down, across}) <= INT32_MAX;
  return isMatrix && isBatch && fits ? std::move(matrices) : nullptr;
}

std::unique_ptr<format::MatricesT> operandOf(const Job& job, mlir::Value operand) {
  const Leaf* load = plainLoad(job.kernel, job.kernel.input(operand));
  return load ? matricesOf(job, load->argument, load->at) : nullptr;
}

/// Gives the product its addend. False if the fusion does more to its result than that.
bool addAddend(const Job& job, format::GemmT& gemm) {
  ir::FusionOp fusion = job.fusion;
  if (fusion.getNumResults() != 1)
    return false;
  mlir::Value value = fusion.yielded().front();
  if (value.getDefiningOp() == job.kernel.anchor)
    return true;
  if (auto copy = value.getDefiningOp<ir::CopyOp>())
    value = copy.getX();
  const std::optional<ir::ProductSum> sum = ir::productSumOf(value);
  const mlir::Value result = fusion.getResult(0);
  if (!sum || sum->addend.getDefiningOp() || ir::storageOf(result).buffer != result)
    return false;
  const unsigned operand = mlir::cast<mlir::BlockArgument>(sum->addend).getArgNumber();
  gemm.addend = std::make_unique<format::Buffer>(bufferOf(fusion.getOperand(operand)));
  gemm.accumulates = sum->accumulates;
  return true;
}

} // namespace

std::optional<format::GemmT> gemmFor(const Job& job) {
  const Kernel& kernel = job.kernel;
  auto matmul = mlir::dyn_cast_or_null<ir::MatmulOp>(kernel.anchor);
  format::GemmT gemm;
  if (!matmul || !addAddend(job, gemm))
    return std::nullopt;
  const Store& store = kernel.stores.front();
  gemm.batch = ir::product(llvm::ArrayRef(kernel.space).drop_back(2));
  gemm.rows = kernel.space.end()[-2];
  gemm.columns = kernel.space.back();
  gemm.depth = ir::shapeOf(matmul.getLhs()).back();
  gemm.lhs = operandOf(job, matmul.getLhs());
  gemm.rhs = operandOf(job, matmul.getRhs());
  gemm.result = matricesOf(job, store.argument, store.at);
  if (!gemm.lhs || !gemm.rhs || !gemm.result || gemm.result->column_stride != 1 ||
      gemm.batch > INT32_MAX ||
      (matmul.getScales().empty() && !store.element.isF32() &&
       store.element != ir::elementOf(matmul.getLhs())))
    return std::nullopt;

  for (auto [scale, buffer] :
       llvm::zip(matmul.getScales(), std::array{&gemm.lhs_scale, &gemm.rhs_scale})) {
    const Leaf* load = plainLoad(kernel, kernel.input(scale));
    if (!load || alignmentOf(kernel.arguments[load->argument]) < kVectorBytes)
      return std::nullopt;
    *buffer = std::make_unique<format::Buffer>(job.call->arguments[load->argument]);
  }

  if (const mlir::Value bias = matmul.getBias()) {
    const Leaf* load = plainLoad(kernel, kernel.input(bias));
    if (!load || (gemm.columns > 1 && load->at.strides.back() != 1) || gemm.batch > 1 ||
        ir::elementOf(bias) != store.element)
      return std::nullopt;
    gemm.bias = std::make_unique<format::Buffer>(job.call->arguments[load->argument]);
  }
  return gemm;
}

} // namespace ingot::codegen::cuda
