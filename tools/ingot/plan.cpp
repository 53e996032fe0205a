// `ingot plan`

#include "runtime/base/gpus.h"
#include "runtime/base/json.h"
#include "tools/ingot/commands.h"

#include <fmt/core.h>
#include <ingot/estimate.h>
#include <ingot/layout.h>
#include <ingot/models/commands.h>

#include <array>
#include <map>

namespace ingot::cli {

namespace {

struct Part {
  std::string_view key;
  std::string_view label;
  uint64_t PeakParts::* bytes;
};

constexpr auto kStateParts = std::to_array<Part>({
    {"weights", "weights", &PeakParts::weights},
    {"gradients", "gradients", &PeakParts::gradients},
    {"optimizer", "optimizer", &PeakParts::optimizer},
    {"other_state", "other", &PeakParts::otherState},
});

constexpr auto kActivationParts = std::to_array<Part>({
    {"saved", "saved", &PeakParts::saved},
    {"temporaries", "temporaries", &PeakParts::temporaries},
    {"gaps", "gaps", &PeakParts::gaps},
    {"scratch", "scratch", &PeakParts::scratch},
    {"workspace", "workspace", &PeakParts::workspace},
});

/// What a rank sends in a step under each reduction; nothing for one that exceeds the budget.
using Traffic = std::map<Reduction, uint64_t>;

std::string_view nameOf(Reduction reduction) {
  return reduction == Reduction::ordered ? "ordered" : "native";
}

/// What a plan comes to on the cluster.
struct Outlook {
  std::string layout;
  Estimate step;
  /// Tokens, or samples for other than a language model.
  std::string_view unit;
  double unitsPerSecond;
};

void row(std::string_view label, const auto& value) { fmt::print("{:<17}{}\n", label, value); }

void printText(const Outlook& outlook, const Plan& plan) {
  const Estimate& step = outlook.step;
  const std::string_view device =
      step.cluster.gpu.empty() ? "CPU" : gpuNamed(step.cluster.gpu)->name;
  row("layout", outlook.layout);
  row("fits",
      fmt::format("{}: {} of the {} that a rank may use on the {}", step.fits ? "yes" : "no",
                  formatBytes(plan.peakBytes), formatBytes(step.cluster.memory), device));
  row("step", fmt::format("{:.3f} ms, {:.0f} {}/s (an estimate from a simulated timeline)",
                          step.stepMilliseconds, outlook.unitsPerSecond, outlook.unit));
  for (const auto& [label, milliseconds] : {std::pair("  compute", step.computeMilliseconds),
                                            {"  exposed communication", step.exposedMilliseconds},
                                            {"  idle", step.idleMilliseconds}})
    fmt::print("{:<25}{:.3f} ms ({:.1f}%)\n", label, milliseconds,
               milliseconds > 0 ? 100 * milliseconds / step.stepMilliseconds : 0);
}

void printText(const Plan& plan, const Traffic& traffic, const Outlook& outlook) {
  const auto rows = [&](std::span<const Part> parts) {
    for (const Part& part : parts)
      if (plan.parts.*part.bytes > 0)
        row(fmt::format("    {}", part.label), formatBytes(plan.parts.*part.bytes));
  };
  row("parameters", plan.parameters);
  if (plan.messages > 0)
    row("fullest stage", plan.stage);
  row("peak memory", formatBytes(plan.peakBytes));
  row("  state", formatBytes(plan.stateBytes));
  rows(kStateParts);
  row("  activations", formatBytes(plan.activationBytes));
  rows(kActivationParts);
  if (plan.hostBytes > 0)
    row("host memory", formatBytes(plan.hostBytes));
  row("kernels", plan.kernels);
  row("launches a step", plan.launches);
  row("flops a step", fmt::format("{:.3g}", static_cast<double>(plan.flops)));
  if (plan.collectives + plan.messages > 0)
    row("sent a step",
        fmt::format("{} in {} collectives{}", formatBytes(plan.bytesSent), plan.collectives,
                    plan.messages > 0 ? fmt::format(" and {} messages", plan.messages) : ""));
  for (const auto& [reduction, bytes] : traffic)
    row(fmt::format("  if {}", nameOf(reduction)), formatBytes(bytes));
  if (const auto& roofline = plan.roofline) {
    row("bytes a step", formatBytes(plan.bytesMoved));
    row("roofline", fmt::format("{:.4g} ms a step (an estimate from the peak rates of the {})",
                                roofline->milliseconds, roofline->gpu));
  }
  printText(outlook, plan);
  if (!plan.decisions.empty())
    fmt::print("\n");
  for (const std::string& sentence : plan.decisions)
    fmt::print("{}\n", sentence);
}

JsonOutput toJson(const Plan& plan, const Traffic& traffic, const Outlook& outlook) {
  JsonOutput object = {{"parameters", plan.parameters},
                       {"peak_bytes", plan.peakBytes},
                       {"state_bytes", plan.stateBytes},
                       {"activation_bytes", plan.activationBytes},
                       {"kernels", plan.kernels},
                       {"launches", plan.launches},
                       {"flops", plan.flops}};
  if (plan.hostBytes > 0)
    object["host_bytes"] = plan.hostBytes;
  if (plan.messages > 0)
    object.update({{"stage", plan.stage}, {"messages", plan.messages}});
  if (plan.collectives + plan.messages > 0)
    object.update({{"collectives", plan.collectives}, {"bytes_sent", plan.bytesSent}});
  for (const auto& [reduction, bytes] : traffic)
    object[fmt::format("bytes_sent_{}", nameOf(reduction))] = bytes;
  if (plan.roofline && plan.collectives + plan.messages > 0)
    object["network_estimate_ms"] = plan.roofline->networkMilliseconds;
  object["bytes_moved"] = plan.bytesMoved;
  if (const auto& roofline = plan.roofline)
    object.update(
        {{"roofline_estimate_ms", roofline->milliseconds}, {"roofline_gpu", roofline->gpu}});
  const Estimate& step = outlook.step;
  object.update({{"layout", outlook.layout},
                 {"fits", step.fits},
                 {"device_bytes", step.cluster.memory},
                 {"step_estimate_ms", step.stepMilliseconds},
                 {"compute_estimate_ms", step.computeMilliseconds},
                 {"exposed_estimate_ms", step.exposedMilliseconds},
                 {"idle_estimate_ms", step.idleMilliseconds},
                 {"tokens_per_second_estimate", outlook.unitsPerSecond}});
  for (const Part& part : kStateParts)
    object["parts"][std::string(part.key)] = plan.parts.*part.bytes;
  for (const Part& part : kActivationParts)
    object["parts"][std::string(part.key)] = plan.parts.*part.bytes;
  object["decisions"] = plan.decisions;
  return object;
}

JsonOutput toJson(const LayoutCandidate& candidate) {
  return {{"layout", candidate.flags()},
          {"step_estimate_ms", candidate.stepMilliseconds},
          {candidate.isCompiled ? "peak_bytes" : "peak_estimate_bytes", candidate.peakBytes},
          {"same_bits", candidate.keepsBits()}};
}

JsonOutput toJson(const LayoutChoice& choice) {
  JsonOutput object = {{"layout", choice.chosen.flags()},
                       {"accumulate", choice.microBatches},
                       {"same_bits", choice.chosen.keepsBits()},
                       {"runners_up", JsonOutput::array()}};
  for (const LayoutCandidate& candidate : choice.runnersUp)
    object["runners_up"].push_back(toJson(candidate));
  if (choice.sameBits)
    object["with_same_bits"] = toJson(*choice.sameBits);
  return object;
}

Plan planOf(const Program& program, const RunOptions& options) {
  return program.plan({options.trainer.threads, options.microBatchesOn(program.dataRanks())});
}

Outlook outlookOf(const Program& program, const RunOptions& options) {
  const int microBatches = options.microBatchesOn(program.dataRanks());
  const Estimate step =
      estimate(program, {options.trainer.threads, microBatches, options.cluster, options.timeline});
  const double units = microBatches * static_cast<double>(unitsPerMicroBatch(program));
  return {layoutFlags(options.compile), step, unitOf(program), 1e3 * units / step.stepMilliseconds};
}

Traffic trafficOf(const Plan& plan, int dataRanks, Flags flags) {
  if (dataRanks == 1)
    return {};
  Reduction& reduction = flags.options.compile.sharding.reduction;
  Traffic traffic = {{reduction, plan.bytesSent}};
  reduction = reduction == Reduction::ordered ? Reduction::native : Reduction::ordered;
  flags.options.compile.dumpIr.clear();
  try {
    // With one micro-batch a rank, both reductions send each shard to its owner once.
    const bool isSame = flags.options.microBatchesOn(dataRanks) == dataRanks;
    const Plan other =
        isSame ? plan : planOf(models::compileAhead(flags.model, flags.options), flags.options);
    traffic[reduction] = other.bytesSent;
  } catch (const InputError&) {
    // The other reduction needs more memory than the budget has.
    return traffic;
  }
  return traffic;
}

} // namespace

void runPlan(Flags& flags) {
  flags.options.compile.planOnly = true;
  std::optional<LayoutChoice> choice;
  if (std::optional<AutoLayout>& search = flags.options.compile.autoLayout)
    search->onChoice = [&](const LayoutChoice& made) { choice = made; };
  const Program program = models::compileAhead(flags.model, flags.options);
  if (choice)
    flags.options.set("--accumulate", std::to_string(choice->microBatches));
  const Plan plan = planOf(program, flags.options);
  // The search has weighed the reductions already.
  const Traffic traffic = choice ? Traffic() : trafficOf(plan, program.dataRanks(), flags);
  Outlook outlook = outlookOf(program, flags.options);
  if (choice)
    outlook.layout = choice->chosen.flags();
  if (flags.json) {
    JsonOutput object = toJson(plan, traffic, outlook);
    if (choice)
      object.update(toJson(*choice));
    fmt::print("{}", jsonLine(object));
    return;
  }
  printText(plan, traffic, outlook);
  if (choice)
    fmt::print("\n{}\n", toString(*choice));
}

} // namespace ingot::cli
