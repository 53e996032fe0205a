// A typed key for each attribute of ods/keys.td:
//
//     kOptions.of(module).getPrecision()     kBackward.set(op)     op->hasAttr(kBackward)
#pragma once

#include "ir/layout.h"

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>

#include <array>
#include <optional>

namespace ingot::ir {
struct RankGroup;
} // namespace ingot::ir

// clang-format off
#include "ir/ods/dialect.h.inc"
#include "ir/ods/enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/ods/attributes.h.inc"
// clang-format on

namespace ingot::ir {

/// What can hold an attribute, as bits.
struct On {
  enum Holder : uint16_t {
    none = 0,
    module = 1,
    state = 2,
    entry = 4,
    argument = 8,
    result = 16,
    /// Any op in an entry point. The rest are those ops that are in no fusion: all of them, those
    /// with results, and the fusions, collectives and transfers.
    op = 32,
    unfused = 64,
    producer = 128,
    launched = 256,
  };
};

/// An attribute's name, and the rules that the verifier holds it to.
struct KeyRules : llvm::StringLiteral {
  /// The attribute that hand-written IR and new modules start with; null if there is none.
  mlir::Attribute initialIn(mlir::MLIRContext* context) const;

  llvm::StringLiteral type;
  bool (*hasType)(mlir::Attribute);
  unsigned allowed;
  unsigned required;
  Stage from;
  std::optional<Stage> until;
  int64_t least;
  llvm::StringLiteral initial;
};

template <class Attr> struct AttrKey : KeyRules {
  /// Null only if `op` lacks the attribute and the key has no initial value.
  Attr of(mlir::Operation* op) const {
    const mlir::Attribute stored = op->getDiscardableAttr(*this);
    return mlir::dyn_cast_or_null<Attr>(stored ? stored : initialIn(op->getContext()));
  }

  void set(mlir::Operation* op, Attr value) const { op->setDiscardableAttr(*this, value); }
  /// From the attribute's fields, or from an integer.
  template <class... Fields>
    requires(sizeof...(Fields) != 1 || !(std::is_convertible_v<Fields, Attr> && ...))
  void set(mlir::Operation* op, const Fields&... fields) const {
    if constexpr (std::is_same_v<Attr, mlir::IntegerAttr>)
      set(op, Attr::get(mlir::IntegerType::get(op->getContext(), 64), fields...));
    else
      set(op, Attr::get(op->getContext(), fields...));
  }
};

#define INGOT_DEFINE_KEY(key, Attr, name, ...)                                                     \
  inline constexpr AttrKey<Attr> key = [] {                                                        \
    using enum On::Holder;                                                                         \
    return AttrKey<Attr>{                                                                          \
        {{name}, #Attr, [](mlir::Attribute x) { return mlir::isa<Attr>(x); }, __VA_ARGS__}};       \
  }();
INGOT_KEYS(INGOT_DEFINE_KEY)
#undef INGOT_DEFINE_KEY

#define INGOT_LIST_KEY(key, ...) &key,
inline constexpr auto kAllKeys = std::to_array<const KeyRules*>({INGOT_KEYS(INGOT_LIST_KEY)});
#undef INGOT_LIST_KEY

} // namespace ingot::ir
