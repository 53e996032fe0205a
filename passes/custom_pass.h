#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <functional>
#include <string>

namespace ingot::passes {

/// The stage of a module that no pass has seen.
inline constexpr llvm::StringLiteral kFrontend = "frontend";

/// A pass of the user's. It fails by emitting an error.
struct CustomPass {
  std::string name;
  /// The pass of pipeline.cpp that it follows, the first with this name, or "frontend".
  std::string after;
  std::function<void(mlir::ModuleOp module)> run;
};

} // namespace ingot::passes
