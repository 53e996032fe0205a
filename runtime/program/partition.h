#pragma once

#include "runtime/format/format.h"

#include <ingot/types.h>

#include <cstdint>
#include <vector>

namespace ingot {

/// The shape of a state as users and checkpoints see it.
Shape wholeShape(const format::State& state);

/// The same, except for a weight in NF4: the shape of all its words, which is what runs are about.
Shape storedShape(const format::State& state);

/// What is left of the whole after the splits, and before the shards.
Shape splitShape(const format::Partition& partition);

/// Elements that are adjacent both in the row-major whole and in a rank's tensor.
struct Run {
  bool operator==(const Run&) const = default;

  int64_t whole = 0;
  int64_t local = 0;
  int64_t count = 0;
};

/// What `rank` holds of the whole's elements [first, first + count). Both offsets ascend, and only
/// padding lies between two runs in the rank's tensor. Its stage must be one that holds the state.
std::vector<Run> runsOf(const format::State& state, int rank, int64_t first, int64_t count);

/// Whether `rank` holds any of these elements of the `wholeShape`.
bool holdsAnyOf(const format::Program& program, const format::State& state, int rank, int64_t first,
                int64_t count);

/// One of each set of ranks that hold equal bytes of the state: the lowest. In ascending order.
std::vector<int> holdersOf(const format::Program& program, const format::State& state);

} // namespace ingot
