#include "codegen/writer/occupancy.h"

#include "ir/analysis/indexing.h"
#include "ir/memory_space.h"

#include <llvm/ADT/MapVector.h>

namespace ingot::codegen {
namespace {

using namespace ingot::ir;

/// A value's stay in the arena, in launches.
struct Stay {
  int64_t first;
  int64_t last;
  bool saved = false;
};

bool isBackward(Operation* op) {
  if (auto fusion = mlir::dyn_cast<FusionOp>(op))
    op = fusion.yielded().front().getDefiningOp();
  return op && op->hasAttr(kBackward);
}

std::optional<int64_t> offsetOf(Value value) {
  auto result = mlir::dyn_cast<mlir::OpResult>(value);
  if (!result)
    return std::nullopt;
  return result.getOwner()->getAttrOfType<mlir::DenseI64ArrayAttr>(
      kOffset)[result.getResultNumber()];
}

llvm::MapVector<Value, Stay> staysIn(Function entry, int64_t stateBytes) {
  llvm::MapVector<Value, Stay> stays;
  llvm::DenseSet<Value> forward;
  for (const Value input : entry.getArguments())
    stays[input] = {0, 0};
  int64_t now = 0;
  for (Operation& op : entry.front()) {
    auto launch = op.getAttrOfType<mlir::IntegerAttr>(kLaunch);
    if (!launch && !op.hasTrait<mlir::OpTrait::IsTerminator>())
      continue;
    now = launch ? launch.getInt() : now;
    for (const Value operand : op.getOperands()) {
      if (auto* stay = stays.find(operand); stay != stays.end()) {
        stay->second.last = now;
        stay->second.saved |= forward.contains(operand) && isBackward(&op);
      }
    }
    for (const Value result : op.getResults()) {
      const Value buffer = storageOf(result).buffer;
      if (placeOf(buffer) == Place::host || offsetOf(buffer) < stateBytes)
        continue;
      // What is written over an operand takes no more bytes until that is gone.
      const bool overwrites = llvm::any_of(op.getOperands(), [&](Value operand) {
        return stays.contains(operand) && offsetOf(operand) == offsetOf(buffer);
      });
      stays.insert({buffer, {now + (overwrites ? 1 : 0), now}});
      if (!isBackward(&op))
        forward.insert(buffer);
    }
  }
  return stays;
}

} // namespace

std::vector<Occupancy> occupancyOf(Function entry) {
  const int64_t stateBytes =
      entry->getParentOp()->getAttrOfType<mlir::IntegerAttr>(kStateBytes).getInt();
  std::vector<Occupancy> launches(2); // First the changes at each launch, and after the last.
  for (Operation& op : entry.front())
    if (auto launch = op.getAttrOfType<mlir::IntegerAttr>(kLaunch))
      launches.resize(launch.getInt() + 2);
  for (const auto& [value, stay] : staysIn(entry, stateBytes)) {
    const auto part = stay.saved ? &Occupancy::saved : &Occupancy::temporary;
    launches[stay.first].*part += bytesOf(value);
    launches[stay.last + 1].*part -= bytesOf(value);
  }
  launches.pop_back();
  for (auto [before, launch] : llvm::zip(launches, llvm::drop_begin(launches)))
    launch = {before.saved + launch.saved, before.temporary + launch.temporary};
  return launches;
}

} // namespace ingot::codegen
