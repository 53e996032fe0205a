#pragma once

#include <llvm/ADT/StringRef.h>
#include <mlir/IR/MLIRContext.h>

namespace ingot::ir {

/// Parses and verifies IR in text form, and reports an error at its line of `text`. MLIR would
/// report it at the op's location, which in a dump is a line of the model's source. Bytecode
/// passes.
llvm::LogicalResult checkDump(llvm::StringRef text, llvm::StringRef file,
                              mlir::MLIRContext& context);

} // namespace ingot::ir
