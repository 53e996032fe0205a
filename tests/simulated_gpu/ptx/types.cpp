#include "tests/simulated_gpu/ptx/types.h"

#include <algorithm>

namespace ingot::sim {

namespace {

struct TypeEntry {
  std::string_view name;
  Type type;
  uint32_t bytes;
};

constexpr TypeEntry kTypes[] = {
    {"pred", Type::pred, 1}, {"b8", Type::u8, 1},       {"u8", Type::u8, 1},
    {"s8", Type::s8, 1},     {"b16", Type::u16, 2},     {"u16", Type::u16, 2},
    {"s16", Type::s16, 2},   {"b32", Type::u32, 4},     {"u32", Type::u32, 4},
    {"s32", Type::s32, 4},   {"b64", Type::u64, 8},     {"u64", Type::u64, 8},
    {"s64", Type::s64, 8},   {"f16", Type::f16, 2},     {"bf16", Type::bf16, 2},
    {"f32", Type::f32, 4},   {"f16x2", Type::f16x2, 4}, {"bf16x2", Type::bf16x2, 4},
    {"f64", Type::f64, 8}};

struct SpaceEntry {
  std::string_view name;
  Space space;
};

constexpr SpaceEntry kSpaces[] = {{"generic", Space::generic},    {"global", Space::global},
                                  {"const", Space::global},       {"shared", Space::shared},
                                  {"shared::cta", Space::shared}, {"local", Space::local},
                                  {"param", Space::param},        {"param::entry", Space::param}};

} // namespace

std::optional<Type> typeNamed(std::string_view name) {
  const TypeEntry* entry = std::ranges::find(kTypes, name, &TypeEntry::name);
  return entry != std::end(kTypes) ? std::optional(entry->type) : std::nullopt;
}

std::optional<Space> spaceNamed(std::string_view name) {
  const SpaceEntry* entry = std::ranges::find(kSpaces, name, &SpaceEntry::name);
  return entry != std::end(kSpaces) ? std::optional(entry->space) : std::nullopt;
}

std::string_view nameOf(Space space) {
  return std::ranges::find(kSpaces, space, &SpaceEntry::space)->name;
}

uint32_t sizeOf(Type type) { return std::ranges::find(kTypes, type, &TypeEntry::type)->bytes; }

} // namespace ingot::sim
