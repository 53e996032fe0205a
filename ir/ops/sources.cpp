#include "ir/builder.h"
#include "ir/interpreter/array.h"

namespace ingot::ir {

std::optional<double> splatOf(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  auto splat = constant ? mlir::dyn_cast<mlir::SplatElementsAttr>(constant.getValue()) : nullptr;
  if (!splat)
    return std::nullopt;
  if (isFloat(value))
    return splat.getSplatValue<llvm::APFloat>().convertToDouble();
  return splat.getSplatValue<llvm::APInt>().roundToDouble(!elementOf(value).isInteger(1));
}

DimensionRule ConstantOp::dimensionRule() { return DimensionRule::elementwise(*this); }
Gradients ConstantOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }

mlir::LogicalResult IotaOp::verify() {
  if (countOf(*this) - 1 > INT32_MAX)
    return emitOpError() << "cannot count the elements of " << describe(shapeOf(*this))
                         << " in an i32";
  return mlir::success();
}

DimensionRule IotaOp::dimensionRule() { return DimensionRule::elementwise(*this); }
Gradients IotaOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }

mlir::LogicalResult verifyRandomKey(Operation* op, Value stream, Value site) {
  if (!stream || !site || countOf(stream) != 4 || countOf(site) != 2)
    return op->emitOpError() << "needs a stream of 4 words and a site of 2";
  return mlir::success();
}

mlir::LogicalResult RandomOp::verify() { return verifyRandomKey(*this, getStream(), getSite()); }

DimensionRule RandomOp::dimensionRule() {
  return DimensionRule::parse(getPositions() ? ".,.,*->*" : ".,.->*",
                              static_cast<int>(rankOf(*this)));
}

Gradients RandomOp::derive(Builder& /*b*/, Term /*g*/) { return {}; }

void IngotDialect::addSourceOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/sources.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/sources.cpp.inc"
