#include "ir/interpreter/array.h"
#include "ir/placement.h"

#include <fmt/format.h>

// clang-format off
#include "ir/dialect.cpp.inc"
#include "ir/enums.cpp.inc"
#include "ir/interfaces.cpp.inc"
// clang-format on

namespace ingot::ir {

void IngotDialect::initialize() {
  addAttentionOps();
  addCollectiveOps();
  addContractionOps();
  addConvolutionOps();
  addElementwiseOps();
  addIndexingOps();
  addMarkOps();
  addShapeOps();
  addSourceOps();
  addStructureOps();
  addOperations<TransferOp>();
}

Gradients refuseSecondDerivative(Operation* op) {
  op->emitOpError("has no derivative: Ingot differentiates once");
  return {};
}

std::string describe(ArrayRef<int64_t> shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

} // namespace ingot::ir
