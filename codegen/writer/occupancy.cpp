#include "codegen/writer/occupancy.h"

#include "codegen/backend/addresses.h"
#include "passes/memory/liveness.h"

namespace ingot::codegen {
namespace {

using namespace ingot::ir;
using passes::Liveness;

bool isBackward(Operation* op) {
  if (auto fusion = mlir::dyn_cast<FusionOp>(op))
    op = fusion.yielded().front().getDefiningOp();
  return op && op->hasAttr(kBackward);
}

bool isLaunched(Operation* op) { return Liveness::launchOf(op) != Liveness::kAfterAll; }

} // namespace

std::vector<Occupancy> occupancyOf(Function entry) {
  const int64_t stateBytes =
      entry->hasAttr(kSlots) ? kSlots.of(entry)[0] : kStateBytes.of(entry->getParentOp()).getInt();
  const Liveness liveness(entry);
  std::vector<passes::LiveRange> saved;
  std::vector<passes::LiveRange> temporary;
  for (const Value input : entry.getArguments())
    temporary.push_back({bytesOf(input), 0, std::max<int64_t>(liveness.lastUse(input), 0)});
  llvm::DenseSet<Value> buffers(llvm::from_range, entry.getArguments());
  int64_t now = 0;
  for (Operation* op :
       llvm::make_filter_range(llvm::make_pointer_range(entry.front()), isLaunched)) {
    now = Liveness::launchOf(op);
    for (const Value result : op->getResults()) {
      const Value buffer = liveness.storage().ownerOf(result);
      if (placeOf(buffer) == Place::host || offsetOf(buffer) < stateBytes ||
          !buffers.insert(buffer).second)
        continue;
      // What is written over an operand takes no more bytes until that operand is dead.
      const bool overwrites = llvm::any_of(op->getOperands(), [&](Value operand) {
        return buffers.contains(operand) && offsetOf(operand) == offsetOf(buffer);
      });
      const bool isSaved = !isBackward(buffer.getDefiningOp()) &&
                           llvm::any_of(buffer.getUsers(), [](Operation* user) {
                             return isLaunched(user) && isBackward(user);
                           });
      (isSaved ? saved : temporary)
          .push_back({liveness.storage().bytesOf(buffer), now + (overwrites ? 1 : 0),
                      std::max(now, liveness.lastUse(buffer))});
    }
  }
  std::vector<Occupancy> launches;
  for (auto [kept, other] :
       llvm::zip(passes::liveBytes(saved, now + 1), passes::liveBytes(temporary, now + 1)))
    launches.push_back({kept, other});
  return launches;
}

} // namespace ingot::codegen
