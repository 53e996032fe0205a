// Which chunks run each unit of an entry point. A chunk's slice is all that its writes, results and
// sends need, as far back as what it has to receive.
#pragma once

#include "passes/sharding/pipeline/holders.h"
#include "passes/sharding/pipeline/units.h"

namespace ingot::passes::pipeline {

class Slices {
public:
  /// A training step has its hand-overs. In any other entry point, an op runs where its operands
  /// are; if they are apart, activations go to weights.
  Slices(Function entry, const Symbols& symbols, const Holders& holders);

  /// Finds the slices that write each state wherever it is held, and has every stage hold what its
  /// slices read. Returns whether some state has gained a holder, for which it must run again.
  bool update(Holders& holders);

  Function entry() const { return entry_; }
  const Units& units() const { return units_; }
  int chunks() const { return chunks_; }
  bool trains() const { return phaseOf(entry_) == Phase::accumulate; }

  /// The chunks that compute a unit; a hand-over counts as its sender's.
  const Places& runnersOf(size_t unit) const { return runners_[unit]; }
  /// The chunks that need a value.
  Places usersOf(Value value) const { return needs_.lookup_or(value, Places(chunks_)); }
  /// The chunks that return one of the entry point's results.
  Places returnersOf(unsigned result) const;

private:
  struct Reach {
    /// The chunks that can compute the unit without a further message.
    Places chunks;
    bool dependsOnInput = false;
    /// It is a scalar, and so no reason for a user to run in these chunks.
    bool travelsFreely = false;
  };

  Reach reachOf(Value value) const;
  Reach reachOf(const Unit& unit, const Holders& holders) const;
  Places only(int64_t chunk) const { return Places(chunks_).set(chunk); }
  Places writersOf(WriteOp write, const Holders& holders) const;
  Places chooseRunners(size_t position, const Holders& holders) const;
  void need(Value value, const Places& chunks) { needs_[value] |= chunks; }

  Function entry_;
  const Symbols& symbols_;
  Units units_;
  int chunks_;
  /// By unit.
  std::vector<Reach> reaches_;
  std::vector<Places> runners_;
  llvm::DenseMap<Value, Places> needs_;
};

} // namespace ingot::passes::pipeline
