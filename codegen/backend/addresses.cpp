#include "codegen/backend/addresses.h"

#include "codegen/backend/backend.h"

namespace ingot::codegen {

using mlir::Value;

int64_t offsetOf(Value value) {
  if (auto result = mlir::dyn_cast<mlir::OpResult>(value))
    return ir::kOffsets.of(result.getOwner())[result.getResultNumber()];
  auto entry = mlir::cast<ir::Function>(value.getParentBlock()->getParentOp());
  const unsigned argument = mlir::cast<mlir::BlockArgument>(value).getArgNumber();
  return entry.getArgAttrOfType<mlir::IntegerAttr>(argument, ir::kOffset).getInt();
}

uint32_t spaceFor(ir::Place place) { return place == ir::Place::host ? format::kHostSpace : 0; }

format::Buffer bufferOf(Value value, int64_t skipped) {
  const ir::Layout layout = ir::storageOf(value).layout;
  const int64_t bytes = ir::bytesOf(ir::elementOf(value));
  const int64_t extent = layout.last() + 1;
  return {spaceFor(ir::placeOf(value)), static_cast<uint64_t>(offsetOf(value) + skipped * bytes),
          static_cast<uint64_t>((extent - skipped) * bytes)};
}

Footprint footprintOf(llvm::ArrayRef<mlir::Operation*> launch) {
  Footprint footprint;
  for (mlir::Operation* op : launch) {
    for (Value operand : op->getOperands())
      footprint.reads.push_back(bufferOf(operand));
    for (Value result : op->getResults())
      footprint.writes.push_back(bufferOf(result));
  }
  return footprint;
}

void describeTensor(format::TensorT& tensor, llvm::StringRef name, mlir::Type type, int64_t offset,
                    ir::Place place) {
  auto shaped = mlir::cast<mlir::ShapedType>(type);
  tensor.name = name;
  tensor.element = elementFor(shaped.getElementType());
  tensor.shape = shaped.getShape();
  tensor.buffer = std::make_unique<format::Buffer>(
      spaceFor(place), offset, shaped.getNumElements() * ir::bytesOf(shaped.getElementType()));
}

} // namespace ingot::codegen
