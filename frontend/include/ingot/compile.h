#pragma once

#include <ingot/compile_options.h>
#include <ingot/graph.h>
#include <ingot/program.h>

namespace ingot {

/// Compiles every step of `graph`, and its outputs, into one program. The graph stays usable.
Program compile(const Graph& graph, const CompileOptions& options = {});

/// Gives the system back what compiling has left resident, so that a run takes little more than its
/// plan. The compiler can still be called afterwards.
void releaseCompilerMemory();

} // namespace ingot
