#include "frontend/driver/device_values.h"

#include "codegen/backend/addresses.h"
#include "ir/analysis/indexing.h"
#include "ir/interpreter/array.h"
#include "runtime/device/device.h"

namespace ingot::detail {

std::vector<std::byte> download(Device& device, mlir::Value value) {
  const format::Buffer buffer = codegen::bufferOf(value);
  std::vector<std::byte> extent(buffer.size());
  device.download(buffer, extent);
  if (std::ssize(extent) == ir::bytesOf(value))
    return extent;
  const ir::Layout layout = ir::storageOf(value).layout;
  const int64_t size = ir::bytesOf(ir::elementOf(value));
  std::vector<std::byte> bytes(ir::bytesOf(value));
  std::byte* next = bytes.data();
  ir::forEachIndex(layout.sizes, [&](const ir::Dims& index) {
    int64_t position = 0;
    for (auto [i, stride] : llvm::zip(index, layout.strides))
      position += i * stride;
    next = std::copy_n(&extent[position * size], size, next);
  });
  return bytes;
}

void upload(Device& device, mlir::Value value, const std::vector<std::byte>& bytes) {
  device.upload(codegen::bufferOf(value), bytes);
}

} // namespace ingot::detail
