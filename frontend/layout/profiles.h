// The profiles of a graph under its splits. Taking one runs the first half of the compiler, so most
// are only extrapolated from a few.
#pragma once

#include "frontend/layout/profile.h"

#include <mlir/IR/OwningOpRef.h>

#include <compare>
#include <functional>

namespace ingot::layouts {

/// The part of a layout that splits the layers.
struct Split {
  static Split of(const Sharding& sharding);
  /// Whether a model that refuses this split must refuse `other`.
  bool divides(const Split& other) const;
  auto operator<=>(const Split&) const = default;

  int tensor = 1;
  bool sequence = false;
  int context = 1;
  int expert = 1;
};

/// Gives the graph's module after `kProfiledPass`, or throws the InputError of a pass.
using Lower = std::function<mlir::OwningOpRef<mlir::ModuleOp>(const Sharding&)>;

class Profiles {
public:
  /// Takes the profile of `least`, which divides all splits that will be asked for, and lets its
  /// error through.
  Profiles(Lower lower, Cluster cluster, const Sharding& least, std::set<int> chunkCounts);

  const StepProfile& least() const { return taken_.at(least_); }
  bool isTaken(const Split& split) const { return taken_.contains(split); }
  bool isRefused(const Split& split) const;

  /// Null if the model refuses the split.
  const StepProfile* take(const Split& split);
  /// The split's own if that is taken. Otherwise it takes one profile along each axis, and goes on
  /// from those as if a fixed share of each cost were divided among the axis's ranks.
  std::optional<StepProfile> extrapolate(const Split& split);

private:
  Sharding shardingOf(const Split& split) const;
  /// The split with the fewest ranks along an axis, above one, that the model takes.
  std::optional<Split> probe(Split split, int Split::* axis, int ranks);

  Lower lower_;
  Cluster cluster_;
  int ranks_;
  Split least_;
  std::set<int> chunkCounts_;
  std::map<Split, StepProfile> taken_;
  std::vector<Split> refused_;
};

/// Runs `work`, and gives the message of its InputError, unless the compilation was stopped.
std::optional<std::string> refusalOf(const std::function<void()>& work);

} // namespace ingot::layouts
