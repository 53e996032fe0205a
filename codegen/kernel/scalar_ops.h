// What the dialect's ops compute for one element, in arith and math. All of it works on vectors
// too.
#pragma once

#include "codegen/kernel/emitter.h"

#include <array>

namespace ingot::codegen {

/// One element of a pointwise op's result, from its operands' elements.
Val emitPointwise(mlir::Operation* op, llvm::ArrayRef<Val> x);

/// Converts as `ingot.cast` does.
Val convert(Val x, mlir::Type element);

Val combine(ir::Reducer reducer, Val a, Val b);
Val combine(ir::Combiner combiner, Val before, Val next);
/// The identity element of a reducer.
Num identityOf(ir::Reducer reducer, mlir::Type element);

using Words = std::array<Val, 2>;

/// Threefry-2x32 with 20 rounds, on i32 words.
Words threefry(const Words& key, const Words& counter);
/// The key that `ingot.random` describes, from the four words of a stream and the two of a site.
Words randomKey(llvm::ArrayRef<Val> stream, llvm::ArrayRef<Val> site);
/// The element of `ingot.random` at an i32 or i64 position.
Val randomUniform(const Words& key, Val position);

} // namespace ingot::codegen
