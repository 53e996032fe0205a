#include "passes/offload/report.h"

#include "ir/memory_space.h"
#include "passes/passes.h"
#include "passes/plan/plan.h"

#include <fmt/ranges.h>

namespace ingot::passes {
namespace {

int64_t bytesOnHost(mlir::ModuleOp module, Role role) {
  int64_t bytes = 0;
  for (StateOp state : module.getOps<StateOp>()) {
    auto type = mlir::cast<mlir::ShapedType>(state.getType());
    if (state.getRole() == role && placeOf(state) == Place::host)
      bytes += type.getNumElements() * bytesOf(type.getElementType());
  }
  return bytes;
}

int64_t bytesTransferred(Function entry) {
  int64_t bytes = 0;
  for (TransferOp transfer : entry.getOps<TransferOp>())
    bytes += bytesOf(transfer.getResult());
  return bytes;
}

/// Whether a kernel on the host writes some state.
bool updatesOnHost(Function apply) {
  return llvm::any_of(apply.getOps<WriteOp>(), [](WriteOp write) {
    return placeOf(write) == Place::host && write.getValue().getDefiningOp<FusionOp>();
  });
}

} // namespace

void reportOffload(mlir::ModuleOp module, int64_t savedBytes) {
  const OffloadAttr wanted = kOffload.of(module);
  const std::array<std::tuple<bool, const char*, int64_t>, 4> kinds = {{
      {wanted.getOptimizer(), "optimizer state", bytesOnHost(module, Role::optimizer)},
      {wanted.getGradients(), "gradients", bytesOnHost(module, Role::gradient)},
      {wanted.getParameters(), "parameters", bytesOnHost(module, Role::parameter)},
      {wanted.getActivations(), "saved activations", savedBytes},
  }};
  std::vector<std::string> parts;
  for (const auto& [isWanted, name, bytes] : kinds)
    if (isWanted)
      parts.push_back(fmt::format("{} ({})", name, bytes > 0 ? describeBytes(bytes) : "none"));
  if (parts.empty())
    return;
  if (!Target::of(module).hasOwnMemory) {
    addDecision(module, "Offloads nothing: a CPU's program is in the host's memory already.");
    return;
  }
  addDecision(module, fmt::format("Keeps in the host's memory: {}.", fmt::join(parts, ", ")));

  const SmallVector<Function> updates = entriesOf(module, Phase::apply);
  if (updates.empty())
    return;
  const Function apply = updates.front();
  const Function accumulate = Symbols(module).entry(stepOf(apply), Phase::accumulate);
  if (!accumulate)
    return;
  addDecision(module,
              fmt::format("Runs the update on the {}. Copies {} for each micro-batch, and {} "
                          "for each update.",
                          updatesOnHost(apply) ? "host" : "GPU",
                          describeBytes(bytesTransferred(accumulate)),
                          describeBytes(bytesTransferred(apply))));
}

} // namespace ingot::passes
