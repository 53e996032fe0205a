#pragma once

#include <ingot/scope.h>

namespace ingot {

/// The scope in which x was made: where a function without a scope of its own gets its constants.
/// Declare no parameter and draw no random number in it.
Scope scopeOf(const Tensor& x, Here here = Here::current());

} // namespace ingot
