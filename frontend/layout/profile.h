// What a training step costs one rank, as plain numbers. A profile holds for one split of the
// layers (tensor, sequence, context and expert parallelism), and for any pipeline, ZeRO stage,
// reduction and recompute.
#pragma once

#include "ir/sharding.h"
#include "runtime/base/durations.h"

#include <ingot/compile_options.h>

#include <array>
#include <map>
#include <set>
#include <vector>

namespace ingot::layouts {

/// For each level of `Recompute`.
using ByRecompute = std::array<double, 3>;

/// Parameters that the same ranks share, in bytes before ZeRO.
struct Weights {
  enum Kind : uint8_t { dense, ofExperts, unsharded };

  double parameters = 0;
  double gradients = 0;
  double optimizer = 0;
  /// The 16-bit copies that are worth keeping.
  double copies = 0;
  /// The parameters as the model reads them, which is what ZeRO 3 gathers.
  double asRead = 0;
  double largestParameter = 0;
  double tensors = 0;
};

/// Consecutive layers, for one micro-batch.
struct Chunk {
  /// The seconds of each `Turn`, and how many of all those go to the layers' own collectives.
  std::array<double, 3> turns = {};
  double exchanges = 0;
  /// The seconds that the backward pass computes again.
  ByRecompute rerun = {};
  /// Bytes: what waits for the backward pass, what waits for the weights' turn besides, the most
  /// that is needed at once for less long, and what later chunks read.
  ByRecompute saved = {};
  double savedForWeights = 0;
  double temporaries = 0;
  double handedOn = 0;
  /// By `Weights::Kind`.
  std::array<Weights, 3> weights = {};
};

/// Collectives inside the layers.
struct Exchange {
  double seconds(const Cluster& cluster, const Sharding& sharding) const;

  ExchangeKind kind;
  ir::MeshAxes axes;
  double bytes = 0;
  double times = 1;
};

struct StepProfile {
  const Chunk& whole() const { return cuts.at(1).front(); }

  /// The step in so many balanced chunks, if it can be cut that often.
  std::map<int, std::vector<Chunk>> cuts;
  std::vector<Exchange> exchanges;
  /// The bytes that recomputed values add to the temporaries.
  ByRecompute rerunBytes = {};
  /// The bytes of states that belong to no parameter.
  double otherState = 0;
  /// The seconds of the optimizer's own products.
  double updateProducts = 0;
  /// Without its copy, a weight is rounded by a kernel of its own.
  bool roundsApart = false;
  /// A measure of what compiling costs.
  int64_t ops = 0;
};

/// The pass that a module must have had last, and the ZeRO stage that it must have been given.
inline constexpr llvm::StringLiteral kProfiledPass = "recompute-regions";
inline constexpr int kProfiledZero = 1;

/// Of the first step of a module without a pipeline, with a cut for each of `chunkCounts`.
StepProfile profileOf(mlir::ModuleOp module, const Cluster& cluster, const Sharding& sharding,
                      const std::set<int>& chunkCounts);

} // namespace ingot::layouts
