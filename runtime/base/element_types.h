// The table of element types, for the compiler and the runtime alike.
#pragma once

#include <ingot/types.h>

#include <array>

namespace ingot {

struct ElementType {
  DType dtype;
  /// In Ingot's flags and messages, in a safetensors header, and in PyTorch.
  std::string_view name, safetensors, torch;
  size_t bytes;
  /// Of a float, without the leading bit; 0 for an integer.
  int fractionBits = 0;
};

/// In the order of `DType`, which is also that of the program format's `Element`.
inline constexpr auto kElementTypes = std::to_array<ElementType>({
    {f32, "f32", "F32", "float32", 4, 23},
    {bf16, "bf16", "BF16", "bfloat16", 2, 7},
    {f16, "f16", "F16", "float16", 2, 10},
    {i32, "i32", "I32", "int32", 4},
    {boolean, "boolean", "BOOL", "bool", 1},
    {DType::e4m3, "e4m3", "F8_E4M3", "float8_e4m3fn", 1, 3},
    {DType::e5m2, "e5m2", "F8_E5M2", "float8_e5m2", 1, 2},
});

constexpr const ElementType& elementTypeOf(DType dtype) {
  return kElementTypes.at(static_cast<size_t>(dtype));
}

constexpr size_t elementSize(DType dtype) { return elementTypeOf(dtype).bytes; }
constexpr bool isFloat(DType dtype) { return elementTypeOf(dtype).fractionBits > 0; }
constexpr bool isInteger(DType dtype) { return !isFloat(dtype); }
constexpr bool isHalf(DType dtype) { return isFloat(dtype) && elementSize(dtype) == 2; }
constexpr bool isFp8(DType dtype) { return isFloat(dtype) && elementSize(dtype) == 1; }

/// As `--precision` spells it.
constexpr std::string_view precisionName(DType precision) {
  return precision == fp8 ? "fp8" : elementTypeOf(precision).name;
}

} // namespace ingot
