#pragma once

namespace ingot::cli {

/// Gives the system back what compiling has left resident, so that a run takes little more than its
/// plan. The compiler can still be called afterwards.
void releaseCompilerMemory();

} // namespace ingot::cli
