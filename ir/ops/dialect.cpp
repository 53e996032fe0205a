#include "ir/interpreter/array.h"
#include "ir/memory_space.h"

#include <fmt/format.h>

// clang-format off
#include "ir/ods/dialect.cpp.inc"
#include "ir/ods/enums.cpp.inc"
#include "ir/ods/interfaces.cpp.inc"
// clang-format on

namespace ingot::ir {

void IngotDialect::initialize() {
  addAttributeClasses();
  addAlongOps();
  addAttentionOps();
  addCollectiveOps();
  addContractionOps();
  addConvolutionOps();
  addElementwiseOps();
  addIndexingOps();
  addMarkOps();
  addScanOps();
  addShapeOps();
  addSourceOps();
  addStageOps();
  addStructureOps();
  addOperations<TransferOp>();
}

Gradients refuseSecondDerivative(Operation* op) {
  op->emitOpError("has no derivative of its own");
  return {};
}

std::string describe(ArrayRef<int64_t> shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

} // namespace ingot::ir
