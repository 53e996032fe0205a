#include "runtime/base/durations.h"

#include "runtime/base/gpus.h"
#include "runtime/base/refuse.h"

#include <ingot/machine.h>

#include <algorithm>
#include <cmath>

namespace ingot {

namespace {

constexpr double kTera = 1e12;
constexpr double kGiga = 1e9;
constexpr double kMicro = 1e-6;

/// Over 16 bits, in the data sheet of every GPU that has fp8.
constexpr double kFp8Speedup = 2;
/// Attention's share of a matmul's rate: it also computes a softmax.
constexpr double kAttentionShare = 0.6;

Cluster usualFor(const GpuPeaks& gpu) {
  // Collectives leave a part of a link to their protocol.
  constexpr double kLinkShare = 0.8;
  constexpr double kNetworkRate = 50; // 400 Gbit/s for each GPU.
  return {.memory = static_cast<uint64_t>(gpu.usableMemory) << 30U,
          .halfRate = kAttained * gpu.halfRate,
          .floatRate = kAttained * gpu.floatRate,
          .memoryBandwidth = kAttained * gpu.bandwidth,
          .hostBandwidth = kAttained * gpu.linkRate,
          .launchLatency = 2,
          .ranksPerNode = kGpusPerNode,
          .withinNode = {.bandwidth = kLinkShare * gpu.peerRate, .latency = 2},
          .betweenNodes = {.bandwidth = kLinkShare * kNetworkRate, .latency = 10}};
}

/// Nominal cores on 10 Gbit/s Ethernet. Only the memory is this machine's.
Cluster usualForCpus(const Cluster& given, int threads) {
  constexpr double kCoreRate = 0.075;
  constexpr double kCoreBandwidth = 30;
  const int ranks = std::max(given.ranksPerNode, 1);
  return {.memory = given.memory > 0 ? given.memory : availableMemory() / ranks,
          .halfRate = given.floatRate > 0 ? given.floatRate : threads * kCoreRate,
          .floatRate = threads * kCoreRate,
          .memoryBandwidth = threads * kCoreBandwidth,
          .hostBandwidth = threads * kCoreBandwidth,
          .launchLatency = 2,
          .ranksPerNode = ranks,
          .withinNode = {.bandwidth = 3, .latency = 2},
          .betweenNodes = {.bandwidth = 1.1, .latency = 50}};
}

/// The limits keep every time finite.
void fill(double& given, double usual, std::string_view name) {
  constexpr double kLeast = 1e-9;
  constexpr double kMost = 1e12;
  if (given == 0)
    given = usual;
  else if (!(given >= kLeast && given <= kMost))
    refuse("the cluster's {} must be from {} to {}, not {}", name, kLeast, kMost, given);
}

double wireSeconds(const NetworkLink& link, double bytes) {
  return bytes / (kGiga * link.bandwidth);
}

/// How many members of a group share a node, in the group that is spread furthest.
int64_t membersPerNode(const Cluster& cluster, int64_t stride, int64_t size) {
  const int64_t node = cluster.ranksPerNode;
  if (node % (stride * size) == 0)
    return size;
  // A group that would fit a node lies across two here and there.
  return stride * size < node ? std::max<int64_t>(size / 2, 1)
                              : std::clamp<int64_t>(node / stride, 1, size);
}

} // namespace

Cluster withUsualRates(Cluster cluster, int threads) {
  const GpuPeaks* gpu = gpuNamed(cluster.gpu);
  if (!gpu && !cluster.gpu.empty())
    refuse("unknown GPU '{}'; give a name such as h100, or an architecture such as sm_90",
           cluster.gpu);
  if (cluster.ranksPerNode < 0)
    refuse("a node cannot have {} ranks", cluster.ranksPerNode);
  const Cluster usual = gpu ? usualFor(*gpu) : usualForCpus(cluster, threads);
  cluster.gpu = gpu ? gpu->key : "";
  cluster.memory = cluster.memory > 0 ? cluster.memory : usual.memory;
  cluster.ranksPerNode = cluster.ranksPerNode > 0 ? cluster.ranksPerNode : usual.ranksPerNode;
  fill(cluster.floatRate, usual.floatRate, "rate in f32");
  fill(cluster.halfRate, usual.halfRate, "rate in 16 bits");
  fill(cluster.attentionRate, kAttentionShare * cluster.halfRate, "rate of attention");
  fill(cluster.memoryBandwidth, usual.memoryBandwidth, "memory bandwidth");
  fill(cluster.hostBandwidth, usual.hostBandwidth, "bandwidth to the host");
  fill(cluster.launchLatency, usual.launchLatency, "latency of a launch");
  fill(cluster.withinNode.bandwidth, usual.withinNode.bandwidth, "bandwidth within a node");
  fill(cluster.withinNode.latency, usual.withinNode.latency, "latency within a node");
  fill(cluster.betweenNodes.bandwidth, usual.betweenNodes.bandwidth, "bandwidth between nodes");
  fill(cluster.betweenNodes.latency, usual.betweenNodes.latency, "latency between nodes");
  return cluster;
}

double kernelSeconds(const Cluster& cluster, RateKind kind, double flops, double bytes) {
  const bool isOnGpu = !cluster.gpu.empty();
  const std::array rates = {cluster.floatRate, cluster.halfRate,
                            (isOnGpu ? kFp8Speedup : 1) * cluster.halfRate, cluster.attentionRate};
  const double arithmetic = flops / (kTera * rates.at(static_cast<size_t>(kind)));
  const double memory = bytes / (kGiga * cluster.memoryBandwidth);
  // A GPU loads while it multiplies. A CPU's thread packs its operands first.
  return (kMicro * cluster.launchLatency) +
         (isOnGpu ? std::max(arithmetic, memory) : arithmetic + memory);
}

double copySeconds(const Cluster& cluster, double bytes) {
  return (kMicro * cluster.launchLatency) + (bytes / (kGiga * cluster.hostBandwidth));
}

double collectiveSeconds(const Cluster& cluster, ExchangeKind kind, double bytes, int64_t stride,
                         int64_t size) {
  if (size == 1)
    return kernelSeconds(cluster, RateKind::f32, 0, 2 * bytes);
  const auto members = static_cast<double>(size);
  const auto neighbours = static_cast<double>(membersPerNode(cluster, stride, size));
  const double nodes = std::ceil(members / neighbours);
  const double part = bytes / members;
  const NetworkLink& near = cluster.withinNode;
  const NetworkLink& far = cluster.betweenNodes;

  double seconds = 0;
  if (kind == ExchangeKind::allToAll || cluster.gpu.empty()) {
    // Each part goes straight to its member.
    seconds = (kMicro * (nodes > 1 ? far : near).latency) +
              std::max(wireSeconds(near, part * (neighbours - 1)),
                       wireSeconds(far, part * (members - neighbours)));
  } else {
    // NCCL's rings, of which each leaves a node through another member's card.
    const double sent = part * (members - 1);
    const double farShare = nodes > 1 ? 1 / neighbours : 0;
    seconds = (kMicro * (((members - nodes) * near.latency) + ((nodes - 1) * far.latency))) +
              std::max(wireSeconds(near, sent * (1 - farShare)), wireSeconds(far, sent * farShare));
  }
  return kind == ExchangeKind::allReduce ? 2 * seconds : seconds;
}

double messageSeconds(const Cluster& cluster, double bytes, int64_t from, int64_t to,
                      int64_t count) {
  if (from == to)
    return 0;
  const bool sharesNode = std::min(from, to) / cluster.ranksPerNode ==
                          (std::max(from, to) + count - 1) / cluster.ranksPerNode;
  const NetworkLink& link = sharesNode ? cluster.withinNode : cluster.betweenNodes;
  return (kMicro * link.latency) + wireSeconds(link, bytes);
}

} // namespace ingot
