#include "runtime/base/ordered_route.h"

#include "runtime/base/durations.h"

#include <cmath>
#include <numeric>

namespace ingot {

namespace {

/// A GPU's staging is no larger than what it sums, within these bounds.
constexpr int64_t kLeastGpuStaging = 64 << 10;
constexpr int64_t kMostGpuStaging = 32 << 20;
/// Estimates that differ by less are a tie, which the route with less traffic wins.
constexpr double kTieSeconds = 200e-6;

double real(int64_t number) { return static_cast<double>(number); }
int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Cuts a member's lane into at least so many equal pieces, which fit the staging.
OrderedRoute cut(const Cluster& cluster, int64_t bytes, int64_t nodeSize, int64_t pieces) {
  const int64_t staging = cluster.gpu.empty()
                              ? cpuStagingBytes(nodeSize)
                              : std::clamp(bytes, kLeastGpuStaging, kMostGpuStaging);
  const int64_t lane = std::max<int64_t>(divideUp(bytes / nodeSize, kPieceAlignment), 1);
  const int64_t most = std::max({staging / (nodeSize + 2) / kPieceAlignment,
                                 divideUp(bytes, kMostPieces * kPieceAlignment / 2), int64_t{1}});
  return {nodeSize, divideUp(lane, std::max(pieces, divideUp(lane, most))) * kPieceAlignment};
}

} // namespace

// Nodes between the first and the last also send their starts, and receive their results.
double passedOnBytes(double bytes, int64_t size, int64_t nodeSize) {
  const int64_t nodes = size / nodeSize;
  return nodes == 1 ? 0 : bytes * real(nodes + (nodes > 2 ? 1 : 0)) / real(size);
}

double orderedSumSeconds(const Cluster& cluster, int64_t bytes, int64_t stride, int64_t size,
                         OrderedRoute route) {
  const int64_t nodes = size / route.nodeSize;
  const double pieces =
      std::max(std::ceil(real(bytes / route.nodeSize) / real(route.pieceBytes)), 1.0);
  const double share = real(bytes) / pieces;
  const double within =
      collectiveSeconds(cluster, ExchangeKind::allToAll, share, stride, route.nodeSize);
  const double sum = kernelSeconds(cluster, RateKind::f32, 0,
                                   share * real(route.nodeSize + 2) / real(route.nodeSize));
  if (nodes == 1)
    return pieces * (within + sum);
  const NetworkLink& link = cluster.betweenNodes;
  const double between =
      (1e-6 * link.latency) + (passedOnBytes(share, size, route.nodeSize) / (1e9 * link.bandwidth));
  return (pieces + real(nodes)) * (std::max(within, between) + sum);
}

OrderedRoute orderedRoute(const Cluster& cluster, int64_t bytes, int64_t stride, int64_t size) {
  const OrderedRoute direct = cut(cluster, bytes, size, 1);
  const int64_t neighbours = cluster.ranksPerNode % stride == 0 ? cluster.ranksPerNode / stride : 0;
  // Runs of this many members never straddle two nodes.
  const int64_t nodeSize = std::gcd(neighbours, size);
  if (nodeSize == size || passedOnBytes(real(size), size, nodeSize) >= real(size - neighbours))
    return direct;

  // Each piece costs a latency, and the first one's way through the nodes is hidden by no other.
  const double latency = 1e-6 * (cluster.betweenNodes.latency + cluster.launchLatency);
  const double lane = real(bytes / nodeSize) / (1e9 * cluster.betweenNodes.bandwidth);
  const double pieces = std::clamp(std::sqrt(real(size / nodeSize) * lane / latency), 1.0, 1e4);
  const OrderedRoute chain = cut(cluster, bytes, nodeSize, std::llround(pieces));
  const auto secondsOf = [&](OrderedRoute route) {
    return orderedSumSeconds(cluster, bytes, stride, size, route);
  };
  return secondsOf(chain) < secondsOf(direct) + kTieSeconds ? chain : direct;
}

} // namespace ingot
