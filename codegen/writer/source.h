#pragma once

#include <llvm/ADT/StringRef.h>

namespace ingot::codegen {

/// On a module: the bytes of `Program.source`. The program writer takes them off.
inline constexpr llvm::StringLiteral kSource = "ingot.source";

} // namespace ingot::codegen
