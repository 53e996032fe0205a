// Where the rest of a step runs, once its trunk has been cut. A forward node that is off the trunk
// follows its inputs. A backward node goes to the chunk that has the activations or the weights
// that it reads, and never to a later one than the gradients that it takes.
#pragma once

#include "passes/sharding/pipeline/flow.h"

namespace ingot::passes::pipeline {

/// A chunk for each node, or for each node of the trunk.
using Chunks = std::vector<int>;

/// `trunk` must not be empty, and must not fall.
Chunks placeNodes(const Flow& flow, const Chunks& trunk);

/// Moves backward nodes that read neither activations nor weights into earlier chunks, as far as
/// that leaves the fewest bytes to send.
void shortenMessages(const Flow& flow, Chunks& chunks);

} // namespace ingot::passes::pipeline
