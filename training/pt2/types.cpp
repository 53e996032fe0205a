#include "training/pt2/types.h"

#include "runtime/base/elements.h"
#include "runtime/base/refuse.h"
#include "training/checkpoint/stored_types.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <utility>

namespace ingot::pt2 {

namespace {

struct Row {
  Type type;
  std::string_view torch, safetensors;
  size_t bytes;
};

constexpr auto kTypes = std::to_array<Row>({
    {Type::u8, "uint8", "U8", 1},
    {Type::i8, "int8", "I8", 1},
    {Type::i16, "int16", "I16", 2},
    {Type::i32, "int32", "I32", 4},
    {Type::i64, "int64", "I64", 8},
    {Type::f16, "float16", "F16", 2},
    {Type::f32, "float32", "F32", 4},
    {Type::f64, "float64", "F64", 8},
    {Type::boolean, "bool", "BOOL", 1},
    {Type::bf16, "bfloat16", "BF16", 2},
});

constexpr auto kUnsupported = std::to_array<std::pair<int64_t, std::string_view>>({
    {9, "complex32"},
    {10, "complex64"},
    {11, "complex128"},
    {28, "uint16"},
    {29, "float8_e4m3fn"},
    {30, "float8_e5m2"},
    {31, "float8_e4m3fnuz"},
    {32, "float8_e5m2fnuz"},
    {33, "float8_e8m0fnu"},
    {34, "uint32"},
    {35, "uint64"},
});

const Row& rowOf(Type type) { return *std::ranges::find(kTypes, type, &Row::type); }

/// Neither side need be aligned.
template <class From, class To>
void cast(std::span<const std::byte> from, std::span<std::byte> to, const auto& check) {
  for (size_t i = 0; i < to.size() / sizeof(To); ++i) {
    From value;
    std::memcpy(&value, &from[i * sizeof(From)], sizeof value);
    check(value);
    const auto converted = static_cast<To>(value); // NOLINT(bugprone-signed-char-misuse)
    std::memcpy(&to[i * sizeof(To)], &converted, sizeof converted);
  }
}

template <class From, class To>
void cast(std::span<const std::byte> from, std::span<std::byte> to) {
  cast<From, To>(from, to, [](From) {});
}

} // namespace

Type typeOfCode(int64_t code) {
  for (const Row& row : kTypes) {
    if (static_cast<int64_t>(row.type) == code)
      return row.type;
  }
  for (const auto& [other, name] : kUnsupported) {
    if (other == code)
      return typeNamed(name);
  }
  refuse("the element type with the code {} is unknown", code);
}

Type typeNamed(std::string_view name) {
  for (const Row& row : kTypes) {
    if (row.torch == name || row.safetensors == name)
      return row.type;
  }
  refuse("the element type {} is not supported", name);
}

std::string_view toString(Type type) { return rowOf(type).torch; }

std::string_view safetensorsName(Type type) { return rowOf(type).safetensors; }

size_t sizeOf(Type type) { return rowOf(type).bytes; }

void toGraphType(Type type, std::span<const std::byte> from, std::span<std::byte> to,
                 std::string_view name) {
  switch (type) {
  case Type::u8:
    return cast<uint8_t, int32_t>(from, to);
  case Type::i8:
    return cast<int8_t, int32_t>(from, to);
  case Type::i16:
    return cast<int16_t, int32_t>(from, to);
  case Type::i64:
    return cast<int64_t, int32_t>(from, to, [&](int64_t value) {
      if (!std::in_range<int32_t>(value))
        refuse("'{}' holds the int64 {}, which does not fit the 32 bits that Ingot computes in",
               name, value);
    });
  case Type::f64:
    return cast<double, float>(from, to, [&](double value) {
      if (std::isfinite(value) && std::abs(value) > FLT_MAX)
        refuse("'{}' holds the float64 {}, which does not fit the 32 bits that Ingot computes in",
               name, value);
    });
  case Type::boolean:
    return cast<uint8_t, bool>(from, to);
  case Type::f16:
  case Type::bf16:
    return convertElements(type == Type::f16 ? f16 : bf16, from, f32, to);
  case Type::i32:
  case Type::f32:
    std::ranges::copy(from, to.begin());
  }
}

void fromGraphType(Type type, std::span<const std::byte> from, std::span<std::byte> to,
                   std::string_view name) {
  switch (type) {
  case Type::u8:
  case Type::i8:
    return cast<int32_t, uint8_t>(from, to);
  case Type::i16:
    return cast<int32_t, int16_t>(from, to);
  case Type::i64:
    return cast<int32_t, int64_t>(from, to);
  case Type::f64:
    return cast<float, double>(from, to);
  case Type::f16:
  case Type::bf16:
    return checkpoint::narrowWeights(from, type == Type::f16 ? f16 : bf16, to, name);
  case Type::boolean:
  case Type::i32:
  case Type::f32:
    std::ranges::copy(from, to.begin());
  }
}

} // namespace ingot::pt2
