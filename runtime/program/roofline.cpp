#include "runtime/program/roofline.h"

#include "runtime/base/ordered_route.h"
#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"

#include <algorithm>
#include <array>

namespace ingot {

namespace {

/// Bytes a second: a nominal share of a server's memory for each of its GPUs.
constexpr double kHostBandwidth = 100e9;

bool isHalfGemm(const format::Command* command) {
  const format::Gemm* gemm = command->action_as_Gemm();
  return gemm && gemm->lhs()->element() != format::Element::F32;
}

bool isAttention(const format::Program& program, const format::Command& command) {
  const format::Launch* launch = command.action_as_Launch();
  if (!launch)
    return command.action_as_Attention() != nullptr;
  return std::ranges::any_of(items(launch->calls()), [&](const format::Call* call) {
    return text(program.works()->Get(call->work())->kind()) == "attention";
  });
}

/// The larger side of each transfer.
double bytesOf(const flatbuffers::Vector<const format::Transfer*>* transfers) {
  uint64_t bytes = 0;
  for (const format::Transfer* transfer : items(transfers))
    bytes += std::max(transfer->from().size(), transfer->to().size());
  return static_cast<double>(bytes);
}

double exchangeSeconds(const Cluster& cluster, const format::Collective& collective) {
  if (const format::Order* order = collective.order())
    return orderedSumSeconds(cluster, static_cast<int64_t>(bytesOf(collective.transfers())),
                             collective.group()->stride(), collective.group()->size(),
                             {order->node_size(), static_cast<int64_t>(order->piece_bytes())});
  static_assert(static_cast<int>(format::CollectiveKind::MAX) ==
                static_cast<int>(ExchangeKind::allReduce));
  return collectiveSeconds(cluster, static_cast<ExchangeKind>(collective.kind()),
                           bytesOf(collective.transfers()), collective.group()->stride(),
                           collective.group()->size());
}

} // namespace

const GpuPeaks* peaksFor(const format::Program& program) {
  if (items(program.modules()).size() == 0)
    return nullptr;
  const format::Module& module = *program.modules()->Get(0);
  const GpuPeaks* usual = gpuUpTo(capabilityOf(module));
  const GpuPeaks* named = gpuNamed(text(module.gpu()));
  return usual && named ? named : usual;
}

bool hasHalfProducts(const format::Program& program) {
  // Only a GPU's products say their type.
  if (!peaksFor(program))
    return std::ranges::any_of(items(program.layers()), [](const format::Layer* layer) {
      return layer->element() != format::Element::F32;
    });
  return std::ranges::any_of(items(program.entries()), [](const format::Entry* entry) {
    return std::ranges::any_of(items(entry->commands()), isHalfGemm);
  });
}

CommandTimes::CommandTimes(const format::Program& program, Cluster cluster)
    : program_(program), cluster_(std::move(cluster)), isHalf_(hasHalfProducts(program)) {}

RateKind CommandTimes::rateOf(const format::Command& command) const {
  if (const format::Gemm* gemm = command.action_as_Gemm()) {
    if (gemm->lhs_scale())
      return RateKind::fp8;
    return isHalfGemm(&command) ? RateKind::half : RateKind::f32;
  }
  // A launch does not state its type, which follows the matmuls. A GPU's f32 has no tensor cores.
  if ((isHalf_ || cluster_.gpu.empty()) && isAttention(program_, command))
    return RateKind::attention;
  return isHalf_ ? RateKind::half : RateKind::f32;
}

double CommandTimes::secondsOf(const format::Command& command) const {
  const auto bytes = static_cast<double>(command.bytes());
  if (const format::Collective* collective = command.action_as_Collective())
    return exchangeSeconds(cluster_, *collective);
  if (command.action_as_Copy())
    return copySeconds(cluster_, bytes);
  if (command.stream() == format::kHostStream)
    return bytes / kHostBandwidth;
  return kernelSeconds(cluster_, rateOf(command), static_cast<double>(command.flops()), bytes);
}

double CommandTimes::rooflineOf(const format::Entry& entry) const {
  std::array<double, format::kStreams> seconds = {};
  forEachCommand(entry, [&](const format::Command& command, uint32_t times) {
    if (!command.action_as_Collective())
      seconds.at(command.stream()) += times * secondsOf(command);
  });
  return std::ranges::max(seconds);
}

Cluster clusterAtPeak(const GpuPeaks& gpu) {
  return {.gpu = std::string(gpu.key),
          .halfRate = gpu.halfRate,
          .floatRate = gpu.floatRate,
          .attentionRate = gpu.halfRate,
          .memoryBandwidth = gpu.bandwidth,
          .hostBandwidth = gpu.linkRate};
}

} // namespace ingot
