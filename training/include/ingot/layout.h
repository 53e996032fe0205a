// What the compiler has chosen for `CompileOptions::autoLayout`. All times are estimates.
//
//   Program program = compile(g, {.sharding = {.ranks = rankCount()},
//                                 .autoLayout = AutoLayout{.microBatches = 128}});
#pragma once

#include <ingot/compile_options.h>

#include <optional>
#include <string>
#include <vector>

namespace ingot {

struct LayoutCandidate {
  /// Whether it gives the bits of one rank, which tensor, context and expert parallelism and the
  /// native reduction do not.
  bool keepsBits() const;
  /// Those of the command line, such as "--zero 1 --tensor-parallel 4".
  std::string flags() const;
  /// `options` with this layout in place of the search.
  CompileOptions appliedTo(CompileOptions options) const;

  Sharding sharding = {};
  Recompute recompute = Recompute::none;
  uint64_t memoryBudget = 0;

  double stepMilliseconds = 0;
  uint64_t peakBytes = 0;
  /// It was compiled: the peak is exact, and the time is that of its timeline. Otherwise both come
  /// from a profile of the graph.
  bool isCompiled = false;
};

struct LayoutChoice {
  LayoutCandidate chosen = {};
  /// The quickest others that seem to fit, each with another mesh.
  std::vector<LayoutCandidate> runnersUp = {};
  /// If `chosen` gives up the bits of one rank: the quickest that keeps them, if any seems to fit.
  std::optional<LayoutCandidate> sameBits = {};
  /// What the choice was made for: a step's micro-batches, and the bytes that a rank may use.
  int microBatches = 0;
  uint64_t memory = 0;
  /// How many layouts were compared.
  int64_t candidates = 0;
};

/// Several lines, as `ingot plan` prints them.
std::string toString(const LayoutChoice& choice);

/// In the metadata of a program whose layout was chosen: the flags, from "--ranks N" on.
inline constexpr const char* kChosenLayoutKey = "run.chosen-layout";
/// And the bytes that it needs on a rank, without the threads' scratch.
inline constexpr const char* kChosenBytesKey = "run.chosen-bytes";

} // namespace ingot
