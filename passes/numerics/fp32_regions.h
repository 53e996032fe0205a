// fp32 regions that are named from outside the model: `CompileOptions::fp32`.
#pragma once

#include "ir/module.h"

#include <string>

namespace ingot::passes {

/// Whether `path` is at or below `pattern`, in which "*" stands for any one name.
bool selectsPath(llvm::StringRef pattern, llvm::StringRef path);

/// "model.cpp:42", the name of the region of one line. Empty for an op without a source.
std::string lineRegionOf(const ir::Origin& origin);

/// Sets `ingot.fp32` on the ops that the regions select, and `fp32` on the parameters that those
/// ops use, in a module that no pass has seen. Unlike the model's own regions, these do not round
/// their outputs, since an output may be the very value that does not fit 16 bits. Emits an error
/// for a region that selects nothing.
void markFp32Regions(mlir::ModuleOp module, llvm::ArrayRef<std::string> regions);

} // namespace ingot::passes
