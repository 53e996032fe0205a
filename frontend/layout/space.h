// The layouts that the ranks, the micro-batches and the user's own choices allow, whatever the
// model.
#pragma once

#include <ingot/compile_options.h>

#include <vector>

namespace ingot::layouts {

/// `AutoLayout::fixed`, with the bits of the members that have not their initial value.
unsigned fixedIn(const CompileOptions& options);

/// Of a pipeline, on all its stages together.
int chunksOf(const Sharding& sharding);

bool haveOneMesh(const Sharding& a, const Sharding& b);

/// Every mesh with its pipeline's schedule, simple ones first. ZeRO and the reduction are as given.
std::vector<Sharding> meshesFor(const CompileOptions& options, int microBatches);

/// The mesh with each ZeRO stage and reduction that makes a difference.
std::vector<Sharding> variantsOf(const Sharding& mesh, unsigned fixed);

} // namespace ingot::layouts
