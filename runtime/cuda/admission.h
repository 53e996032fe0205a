// Chooses which of a library's kernels a GPU may use. A candidate is admitted when it has agreed
// with our plain kernel there and has repeated its bits.
//
// A library's client adds a Trial for each of its commands while the Gpu is constructed, and reads
// the Choice whenever it puts such a command on a stream.
#pragma once

#include "runtime/cuda/choice_store.h"
#include "runtime/cuda/trial.h"
#include "runtime/device/device.h"
#include "runtime/ranks/world.h"

#include <map>

namespace ingot::cuda {

/// An index into `Trial::candidates`, or none for the plain kernel.
using Choice = std::optional<size_t>;

class Admission {
public:
  using Names = KernelChoices;

  /// With `tunes` the fastest admitted candidate is chosen, and otherwise the first.
  Admission(const GpuInfo& gpu, TrialRunner& runner, bool tunes);

  /// Call it for every command, since reports count them. Only the first trial of each problem is
  /// kept, and its functions must stay valid. The choice holds after `settle`, and may change in
  /// `adopt`.
  const Choice& add(Trial trial);

  /// All ranks call it. Rank 0 takes each choice from the cache or makes it, and the others follow.
  /// Every chosen kernel has run by the end, so none loads its code in a capture. It overwrites the
  /// arena.
  void settle(const World& world);

  Names names() const;
  /// Goes over to an earlier run's choices, and returns whether any has changed. It overwrites the
  /// results of the trials concerned.
  bool adopt(const Names& names);

private:
  struct Case {
    Trial trial;
    int commands = 0;
    Choice choice = {};
  };

  struct Outcome {
    Choice choice;
    /// The candidates that were passed over, each with the reason.
    std::vector<std::string> reasons;
    /// False if one failed to run, which may not happen again.
    bool isLasting = true;
  };

  void decide(const std::string& key, Case& each);
  void follow(const Names& leaders, int rank);
  Outcome admit(const std::string& key, const Trial& trial, const ChoiceStore& store);
  bool starts(const Trial& trial, size_t candidate) const;
  /// False, with the choice unchanged, unless the name is of a candidate that runs, or the plain
  /// kernel's.
  bool take(Case& each, const std::string& name) const;
  void reportFallback(const Case& each, const std::string& cause) const;

  std::string gpu_;
  TrialRunner& runner_;
  bool tunes_;
  std::map<std::string, Case> cases_;
};

} // namespace ingot::cuda
