// The seconds that one kernel, collective or message takes on a cluster. The timeline of a program
// and the search for a layout share them. Every `Cluster` here is one that `withUsualRates` has
// given.
#pragma once

#include <ingot/cluster.h>

#include <cstdint>

namespace ingot {

/// Fills in the usual values: those of `cluster.gpu`, or without one, of a CPU's rank on so many
/// threads. Throws an InputError for an unknown GPU, and for rates that cannot be.
Cluster withUsualRates(Cluster cluster, int threads = 1);

enum class RateKind : uint8_t { f32, half, fp8, attention };

/// One launch, which does so many flops of matmul or attention, and reads and writes so many bytes.
double kernelSeconds(const Cluster& cluster, RateKind kind, double flops, double bytes);
/// One copy between a GPU and its host.
double copySeconds(const Cluster& cluster, double bytes);

enum class ExchangeKind : uint8_t { allGather, allToAll, reduceScatter, allReduce };

/// All groups of `size` ranks that are `stride` apart do this at once. `bytes` are the whole
/// tensor's: the larger of a member's operand and its result.
double collectiveSeconds(const Cluster& cluster, ExchangeKind kind, double bytes, int64_t stride,
                         int64_t size);

/// Each of the `count` ranks from `from` on sends so many bytes to its peer among those from `to`
/// on.
double messageSeconds(const Cluster& cluster, double bytes, int64_t from, int64_t to,
                      int64_t count = 1);

} // namespace ingot
