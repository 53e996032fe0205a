// Pipeline parallelism, second half: makes each entry point one function for each chunk, with a
// send and a receive for each value that passes between them, and gives each state its `holders`.
// Ops are only copied, so no bit changes. No hand-over is left.
//
// A stage holds the weights that its chunks read. One that several stages read, such as a tied
// embedding, is updated where its gradient is, and the new value is sent to the others. The sums
// for the gradient norm meet on one stage, in the order that one rank has them. Every stage gets
// all results. An entry point that touches no state of the model stays whole, for all stages.
//
//   %y = ingot.hand_over %x from 0 to 1   =>   func @f { ingot.send %x number 0 }
//                                              func @"#1f" { %y = ingot.receive number 0 }

#include "ir/transforms/ordering.h"
#include "passes/passes.h"
#include "passes/sharding/pipeline/slices.h"
#include "runtime/base/timetable.h"

#include <deque>

namespace ingot::passes {
namespace {

using namespace pipeline;

constexpr auto kForwardTurn = static_cast<int64_t>(Turn::forward);
constexpr auto kBackwardTurn = static_cast<int64_t>(Turn::backward);

/// Builds the functions of one entry point's chunks, and erases it.
class Splitter {
public:
  explicit Splitter(const Slices& slices) : slices_(slices), entry_(slices.entry()) {
    mlir::OpBuilder b(entry_);
    for (const int chunk : llvm::seq(slices.chunks())) {
      auto function = Function::create(b, entry_.getLoc(), chunkName(entry_.getSymName(), chunk),
                                       b.getFunctionType({}, {}));
      function->setDiscardableAttrs(entry_->getDiscardableAttrDictionary());
      kModelChunk.set(function, chunk);
      mlir::OpBuilder own = mlir::OpBuilder::atBlockEnd(function.addEntryBlock());
      own.setInsertionPoint(mlir::func::ReturnOp::create(own, entry_.getLoc()));
      parts_.push_back({function, own});
    }
  }

  void run() {
    // The first function stands for the entry point, and so lists all inputs.
    for (const mlir::BlockArgument input : entry_.getArguments())
      for (const Places users = slices_.usersOf(input).set(0); const int chunk : users.set_bits())
        parts_[chunk].copies.map(input, addInput(parts_[chunk].function, input.getType(),
                                                 inputName(input), input.getLoc()));
    for (auto [position, unit] : llvm::enumerate(slices_.units().all()))
      split(unit, slices_.runnersOf(position));
    for (const unsigned result : llvm::seq(entry_.getNumResults()))
      for (const Places chunks = slices_.returnersOf(result); const int chunk : chunks.set_bits())
        addResult(parts_[chunk], result);
    for (Part& part : parts_)
      eraseDeadOps(part.function.front());
    entry_.erase();
  }

private:
  struct Part {
    Function function;
    mlir::OpBuilder builder;
    mlir::IRMapping copies = {};
  };

  void split(const Unit& unit, const Places& runners) {
    if (auto handOver = mlir::dyn_cast<HandOverOp>(unit.ops.front())) {
      for (const Places users = slices_.usersOf(handOver); const int chunk : users.set_bits())
        deliver(handOver.getX(), runners.find_first(), handOver, chunk);
      return;
    }
    for (const int chunk : runners.set_bits())
      copy(unit, parts_[chunk]);
    for (Operation* op : unit.ops)
      for (const Value result : op->getResults())
        for (const Places users = slices_.usersOf(result).reset(runners);
             const int chunk : users.set_bits())
          deliver(result, runners.find_first(), result, chunk);
  }

  void copy(const Unit& unit, Part& part) {
    int64_t turn = 0;
    for (const mlir::OpOperand* use : unit.uses)
      turn = std::max(turn, earliestTurns_.lookup(part.copies.lookup(use->get())));
    if (slices_.trains() && llvm::any_of(unit.ops, [](auto op) { return op->hasAttr(kBackward); }))
      turn = kBackwardTurn;
    for (Operation* op : unit.ops) {
      Operation* own = part.builder.clone(*op, part.copies);
      for (const Value result : own->getResults())
        earliestTurns_[result] = turn;
      // Other writes wait for the last turn, so that all reads see what the entry point found.
      if (mlir::isa<WriteOp>(op) && slices_.trains() && turn == kForwardTurn)
        kTurn.set(own, turn);
      // The stage on which the norm's sums meet makes its own before it waits for the others'.
      if (mlir::isa<ReduceOp>(op) && phaseOf(entry_) == Phase::apply)
        kTurn.set(own, turn);
    }
  }

  /// Makes what is `value` in the chunk `from` the `result` in the chunk `to`.
  void deliver(Value value, int from, Value result, int to) {
    if (slices_.units().isOfLoop(value))
      refuseToSend(value);
    const Value sent = parts_[from].copies.lookup(value);
    auto send = SendOp::create(parts_[from].builder, value.getLoc(), sent, messages_);
    auto receive =
        ReceiveOp::create(parts_[to].builder, value.getLoc(), value.getType(), messages_++);
    int64_t turn = earliestTurns_.lookup(sent);
    if (slices_.trains())
      turn = to > from ? kForwardTurn : kBackwardTurn;
    kTurn.set(send, turn);
    turn += slices_.trains() ? 0 : 1;
    kTurn.set(receive, turn);
    if (slices_.trains() && turn == kBackwardTurn) {
      kBackward.set(send);
      kBackward.set(receive);
    }
    earliestTurns_[receive] = turn;
    parts_[to].copies.map(result, receive.getResult());
  }

  void addResult(Part& part, unsigned result) {
    const Value value = part.copies.lookup(entry_.front().getTerminator()->getOperand(result));
    if (auto check = entry_.getResultAttrOfType<CheckAttr>(result, kCheck))
      addOutput(part.function, value, check);
    else
      addOutput(part.function, value, entry_.getResultAttrOfType<mlir::StringAttr>(result, kName));
  }

  const Slices& slices_;
  Function entry_;
  std::deque<Part> parts_;
  /// For the values of the new functions.
  llvm::DenseMap<Value, int64_t> earliestTurns_;
  uint64_t messages_ = 0;
};

bool touchesModel(Function entry, const Holders& holders) {
  const auto isHeldBySome = [&](auto op) { return !holders.isEverywhere(op.getState()); };
  return llvm::any_of(entry.getOps<ReadOp>(), isHeldBySome) ||
         llvm::any_of(entry.getOps<WriteOp>(), isHeldBySome);
}

} // namespace

void splitStages(mlir::ModuleOp module) {
  if (stagesOf(module) == 1)
    return;
  const Symbols symbols(module);
  Holders holders(module, symbols);
  std::deque<Slices> all;
  for (const Function entry : entriesOf(module, Phase::accumulate))
    all.emplace_back(entry, symbols, holders).update(holders);
  holders.settle();

  const size_t steps = all.size();
  for (const Function entry : module.getOps<Function>())
    if (phaseOf(entry) != Phase::accumulate && touchesModel(entry, holders))
      all.emplace_back(entry, symbols, holders);
  const auto updateAll = [&] {
    for (bool hasGrown = true; std::exchange(hasGrown, false);)
      for (Slices& slices : llvm::drop_begin(all, steps))
        hasGrown |= slices.update(holders);
  };
  updateAll();
  holders.placeTheRest();
  updateAll();

  for (const Slices& slices : all)
    Splitter(slices).run();
  holders.store();
}

} // namespace ingot::passes
