// Where the memory plan has put a value, in the terms of the program format.
#pragma once

#include "codegen/backend/stream_order.h"
#include "ir/memory_space.h"

namespace ingot::codegen {

int64_t offsetOf(mlir::Value value);
uint32_t spaceFor(ir::Place place);
/// The bytes of a value, without its first `skipped` elements.
format::Buffer bufferOf(mlir::Value value, int64_t skipped = 0);
Footprint footprintOf(llvm::ArrayRef<mlir::Operation*> launch);

void describeTensor(format::TensorT& tensor, llvm::StringRef name, mlir::Type type, int64_t offset,
                    ir::Place place = ir::Place::device);

} // namespace ingot::codegen
