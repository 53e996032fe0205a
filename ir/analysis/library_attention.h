// Which attention a GPU's library, cuDNN, may run. The answer follows from the op's shapes and
// options and from the module's `library_heads`, so no plan changes it.
#pragma once

#include "ir/ops.h"

namespace ingot::ir {

/// Whether the op is an attention, or its gradient, with only the options that the library has.
bool suitsLibrary(Operation* op);
/// Whether it also has all that the library needs, which for a gradient includes `out`.
bool goesToLibrary(Operation* op);

/// The operands of such an op that are [batch, time, heads, size].
SmallVector<Value> headOperandsOf(Operation* op);
/// Whether the library can read or write 16-bit heads that lie so.
bool libraryCanAddress(const Layout& heads);

/// The scratch that the library takes for such an op, at most.
int64_t libraryWorkspaceBytes(Operation* op);

} // namespace ingot::ir
