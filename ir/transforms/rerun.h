#pragma once

#include "ir/module.h"

namespace ingot::passes {

/// Makes `users`, which are in order, depend on copies of the ops that `reruns` picks instead of on
/// those ops. Each copy is made once, just before its first user, and is a backward op. Returns the
/// copies.
llvm::SmallVector<mlir::Operation*> rerunFor(llvm::ArrayRef<mlir::Operation*> users,
                                             llvm::function_ref<bool(mlir::Operation*)> reruns);

} // namespace ingot::passes
