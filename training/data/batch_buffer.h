#pragma once

#include <ingot/data.h>

namespace ingot {

/// `BatchBuffer::add` for a type that is known only at run time.
std::span<std::byte> addElements(BatchBuffer& buffer, const std::string& name, DType dtype,
                                 size_t count);

} // namespace ingot
