#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// A model is written in f32, i32 and boolean; the compiler brings in the narrower floats.
enum class DType : uint8_t { f32, bf16, f16, i32, boolean, e4m3, e5m2 };

// NOLINTBEGIN(readability-identifier-naming): they read as type names in a model.
inline constexpr DType f32 = DType::f32;
inline constexpr DType bf16 = DType::bf16;
inline constexpr DType f16 = DType::f16;
inline constexpr DType i32 = DType::i32;
inline constexpr DType boolean = DType::boolean;
/// As a precision: bf16, with the linear layers' products in E4M3 and their gradients in E5M2.
inline constexpr DType fp8 = DType::e4m3;
// NOLINTEND(readability-identifier-naming)

/// Sizes from the outermost axis to the innermost. Every array is dense and row-major.
using Shape = std::vector<int64_t>;

int64_t elementCount(const Shape& shape);

std::string_view toString(DType dtype);
/// "[8,1024,768]"
std::string toString(const Shape& shape);
/// "640 B", "1.50 GiB"
std::string formatBytes(uint64_t bytes);

constexpr uint64_t operator""_KiB(unsigned long long count) { return count << 10U; }
constexpr uint64_t operator""_MiB(unsigned long long count) { return count << 20U; }
constexpr uint64_t operator""_GiB(unsigned long long count) { return count << 30U; }

} // namespace ingot
