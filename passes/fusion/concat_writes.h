#pragma once

#include "passes/passes.h"

namespace ingot::passes {

/// Chooses the concats that are made right in the state that they are written to, or in the output
/// that they are, and so need no copy. A gradient that is a concat, as a slice's is, first gets
/// accumulated piece by piece:
///
///   %c = ingot.concat %a, %b           %c = ingot.concat (select %first, %a, (slice %old) + %a),
///   select %first, %c, %old + %c   =>                    (select %first, %b, (slice %old) + %b)
llvm::DenseSet<Value> concatsMadeInPlace(Function entry);

} // namespace ingot::passes
