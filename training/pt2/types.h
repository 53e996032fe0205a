// PyTorch's element types, and their conversion to and from a program's.
#pragma once

#include <ingot/types.h>

#include <cstddef>
#include <span>

namespace ingot::pt2 {

/// Under their codes in an archive.
enum class Type : uint8_t {
  u8 = 1,
  i8 = 2,
  i16 = 3,
  i32 = 4,
  i64 = 5,
  f16 = 6,
  f32 = 7,
  f64 = 8,
  boolean = 12,
  bf16 = 13,
};

/// These throw an InputError that names any other type, such as a complex one.
Type typeOfCode(int64_t code);
/// `name` is PyTorch's, as `toString` gives it, or that in a safetensors header.
Type typeNamed(std::string_view name);

using ingot::toString;
/// PyTorch's name without its "torch.", such as "int64".
std::string_view toString(Type type);
std::string_view safetensorsName(Type type);
size_t sizeOf(Type type);

/// The type that stands for it in a graph.
constexpr DType dtypeOf(Type type) {
  if (type == Type::boolean)
    return boolean;
  return type <= Type::i64 ? i32 : f32;
}

/// Fills `to` with as many elements of `dtypeOf(type)`. Throws an InputError with the tensor's
/// `name` for an i64 or an f64 that is out of range.
void toGraphType(Type type, std::span<const std::byte> from, std::span<std::byte> to,
                 std::string_view name);
/// The inverse. Throws an InputError for a finite float that would become infinite.
void fromGraphType(Type type, std::span<const std::byte> from, std::span<std::byte> to,
                   std::string_view name);

} // namespace ingot::pt2
