#pragma once

#include "runtime/program/reader.h"
#include "runtime/ranks/world.h"

#include <ingot/trainer.h>

#include <cstdint>
#include <span>
#include <vector>

namespace ingot {

/// A trainer's data-parallel ranks. Only the constructor allocates.
class DataRanks {
public:
  /// The tokens and the loss that one data rank has seen.
  struct Tally {
    int64_t tokens = 0;
    Evaluation evaluation = {};
  };

  explicit DataRanks(const Trainer& trainer)
      : world_(World::of(rootOf(trainer.program()), trainer.timeoutSeconds())),
        group_(dataRanksOf(rootOf(trainer.program()))), tallies_(world_.size()) {}

  const World& world() const { return world_; }
  int position() const { return positionIn(group_, world_.rank()); }
  int size() const { return static_cast<int>(group_.size()); }

  /// All data ranks' tallies by position, valid until the next call. Every rank gets the tallies of
  /// rank 0's group.
  std::span<const Tally> gather(const Tally& own) {
    world_.allGather(std::as_bytes(std::span(&own, 1)),
                     std::as_writable_bytes(std::span(tallies_)));
    for (int position = 0; position < size(); ++position)
      tallies_[position] = tallies_[memberOf(group_, 0, position)];
    return std::span(tallies_).first(size());
  }

  int64_t sum(int64_t tokens) {
    int64_t total = 0;
    for (const Tally& tally : gather({.tokens = tokens}))
      total += tally.tokens;
    return total;
  }

private:
  World world_;
  format::RankGroup group_;
  std::vector<Tally> tallies_;
};

} // namespace ingot
