// All layouts with their estimates, as exact as those are so far.
#pragma once

#include "frontend/layout/costs.h"
#include "frontend/layout/profiles.h"

#include <ingot/layout.h>

namespace ingot::layouts {

class Ranking {
public:
  /// A layout with one way to save memory.
  struct Pick {
    size_t entry;
    LayoutCandidate candidate;
    /// Before any correction.
    Cost modelled;
  };
  using Filter = std::function<bool(const LayoutCandidate&)>;

  /// `options` have their micro-batches and their cluster filled in.
  Ranking(const CompileOptions& options, const std::vector<Sharding>& meshes, Profiles& profiles,
          uint64_t memory);

  int64_t size() const { return std::ssize(entries_); }

  /// From now on, a layout seems to fit if its estimate is at most so many times the memory.
  void doubt(double factor) { doubt_ = factor; }
  /// Whether a layout may fill the memory by a budget, as it must under the user's.
  void offerBudgets(bool offers) { offersBudgets_ = offers && !isRecomputeFixed_; }

  /// The quickest that seems to fit and has not been compiled. It takes profiles as it needs them
  /// while `profilesLeft` last, and after that prefers the splits that have one.
  std::optional<Pick> quickest(const Filter& accepts, int& profilesLeft);
  /// The same for the least memory, whether that fits or not.
  std::optional<Pick> smallest(int& profilesLeft);

  /// Corrects the estimates by a pick's compiled plan.
  void learn(const Pick& pick, const LayoutCandidate& compiled);
  /// Gives up a pick whose budget could not be met.
  void forget(const Pick& pick);
  /// Gives up all layouts with the mesh and the schedule of one that the compiler has refused.
  void refuse(const Pick& pick);

private:
  struct Entry {
    Sharding layout;
    Costs costs = {};
    bool isProfiled = false;
    bool isPlayed = false;
    /// A bit for each way that has been compiled or given up.
    unsigned done = 0;
    /// From the likest compiled layout.
    int likeness = -1;
    double slowdown = 1;
    double moreBytes = 0;
  };

  void estimate(const Split& split);
  bool isDone(const Pick& pick) const;
  Pick pickOf(size_t entry, Recompute recompute, uint64_t budget, Cost cost) const;
  std::optional<Pick> underBudget(size_t entry) const;
  std::optional<Pick> atLowestLevel(size_t entry) const;
  std::optional<Pick> quickestWay(size_t entry) const;
  std::optional<Pick> settle(const std::function<std::optional<Pick>(size_t)>& pickOf,
                             const std::function<double(const LayoutCandidate&)>& scoreOf,
                             int& profilesLeft);

  const CompileOptions& options_;
  Profiles& profiles_;
  uint64_t memory_;
  bool isRecomputeFixed_;
  double doubt_ = 1;
  bool offersBudgets_ = false;
  CostModel model_;
  std::vector<Entry> entries_;
};

/// The milliseconds by which candidates are compared. Giving up equal bits has to gain something,
/// and so has a budget, which takes long to compile.
double scoreOf(const LayoutCandidate& candidate);

} // namespace ingot::layouts
