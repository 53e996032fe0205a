#pragma once

#include <llvm/ADT/StringRef.h>

namespace ingot::passes {

/// On a step's apply entry: its rule may give values that are not finite, and is to be tried first.
inline constexpr llvm::StringLiteral kTriesUpdate = "ingot.tries_update";

} // namespace ingot::passes
