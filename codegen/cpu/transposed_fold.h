// Reads an operand that runs along its depth as vectors across its columns, without storing them.
#pragma once

#include "codegen/cpu/packing.h"

namespace ingot::codegen::cpu {

/// Receives consecutive words from `first` on, each as one vector, and gives what it carries on.
using TakeWords = llvm::function_ref<Vals(Val first, llvm::ArrayRef<Val> words, Vals carried)>;

/// Goes in order through the words of the whole axis `rows`, for the one vector of columns that
/// starts at `columns.begin`. `amidLoads` runs once for each word, evenly spaced among the loads.
Vals foldTransposed(KernelBuilder& k, const Evaluator& outer, mlir::Value value, const Range& rows,
                    const Range& columns, const Vals& initial, TakeWords take,
                    llvm::function_ref<void(Val word)> amidLoads = {});

} // namespace ingot::codegen::cpu
