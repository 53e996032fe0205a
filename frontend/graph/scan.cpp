// A scan's body is traced once, between the ops of ir/ods/scan.td. Loops do not nest, and vmap has
// no rule for one, so a scan inside another scan or an expert is then unrolled.

#include "frontend/graph/op_site.h"
#include "ir/transforms/ordering.h"
#include "ir/transforms/segments.h"
#include "ir/transforms/step_sums.h"

#include <ingot/scan.h>
#include <llvm/ADT/ScopeExit.h>

namespace ingot::detail {
namespace {

using mlir::Value;

/// An unrolled step takes about 0.1 MB while it compiles.
constexpr int64_t kMostUnrolledSteps = 1 << 16;

/// The order of axes that moves `from` to `to`.
ir::Dims moving(int64_t rank, int64_t from, int64_t to) {
  ir::Dims order(llvm::to_vector(llvm::seq(rank)));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

class ScanBuilder {
public:
  ScanBuilder(OpSite& site, const ScanOptions& options)
      : site_(site), b_(site.builder()), options_(options),
        unrolls_(site.graph().expertTrace || !site.graph().scanPositions.empty()) {}

  /// Gives the body's arguments.
  ScanTensors begin(const ScanTensors& start) {
    const auto rows = llvm::map_to_vector(start.second, [&](const Tensor& x) { return rowsOf(x); });
    const mlir::Type token = site_.typeOf({}, i32);
    scan_ = b_.make<ir::ScanOp>(token, mlir::ValueRange(), steps_, options_.reverse);
    position_ = ir::unstack(b_, scan_, b_.iota({steps_}, 0));
    ScanTensors arguments;
    for (const Tensor& initial : start.first) {
      const Value value = site_.use(initial);
      carries_.push_back(b_.apply<ir::CarryOp>(value.getType(), scan_, value));
      arguments.first.push_back(site_.finish(carries_.back()));
    }
    for (const Value all : rows)
      arguments.second.push_back(site_.finish(ir::unstack(b_, scan_, all)));
    return arguments;
  }

  Value position() const { return position_; }

  ScanTensors end(const ScanTensors& returned) {
    const llvm::SmallVector<Value> nexts = nextsOf(returned.first);
    llvm::SmallVector<Value> outputs;
    for (const Tensor& output : returned.second)
      if (output.defined())
        outputs.push_back(site_.use(output));
    closeBody();

    const Value end = b_.apply<ir::EndScanOp>(scan_.getType(), scan_, carries_, nexts);
    llvm::SmallVector<Value> results;
    for (const Value carry : carries_)
      results.push_back(b_.apply<ir::LastOp>(carry.getType(), end, carry));
    for (const Value output : outputs)
      results.push_back(ir::stack(b_, end, output));
    if ((unrolls_ || steps_ == 1) && !results.empty())
      unroll(results);

    ScanTensors tensors;
    const Value* next = results.begin();
    while (tensors.first.size() < carries_.size())
      tensors.first.push_back(site_.finish(*next++));
    for (const Tensor& output : returned.second)
      tensors.second.push_back(output.defined() ? stackedAlongAxis(*next++) : Tensor());
    return tensors;
  }

private:
  int64_t stepAxisOf(Value value, std::string_view what) const {
    if (const int64_t rank = ir::rankOf(value); options_.axis < -rank || options_.axis >= rank)
      site_.fail("a scan's {} {} has no axis {} to count the steps; give it leading axes of size 1",
                 what, ir::describe(ir::shapeOf(value)), options_.axis);
    return site_.axisOf(value, options_.axis);
  }

  Value rowsOf(const Tensor& input) {
    const Value value = site_.use(input);
    const int64_t axis = stepAxisOf(value, "input");
    const int64_t steps = ir::shapeOf(value)[axis];
    if (steps_ > 0 && steps != steps_)
      site_.fail("a scan's inputs must have one length, not {} and {}", steps_, steps);
    if (steps > (unrolls_ ? kMostUnrolledSteps : ir::kMostSteps))
      site_.fail("a scan takes at most {} steps, and {} inside another scan or an expert, not {}",
                 ir::kMostSteps, kMostUnrolledSteps, steps);
    steps_ = steps;
    return b_.transpose(value, moving(input.rank(), axis, 0));
  }

  Tensor stackedAlongAxis(Value rows) {
    return site_.finish(
        b_.transpose(rows, moving(ir::rankOf(rows), 0, stepAxisOf(rows, "stacked output"))));
  }

  llvm::SmallVector<Value> nextsOf(const std::vector<Tensor>& returned) {
    if (returned.size() != carries_.size())
      site_.fail("a scan's body takes {} carries, but returns {}", carries_.size(),
                 returned.size());
    llvm::SmallVector<Value> nexts;
    for (auto [next, carry] : llvm::zip(returned, carries_)) {
      nexts.push_back(unrounded(site_.use(next)));
      if (const Tensor taken = site_.finish(carry); nexts.back().getType() != carry.getType())
        site_.fail("a scan's body takes the carry {} {}, but returns {} {}",
                   toString(taken.dtype()), toString(taken.shape()), toString(next.dtype()),
                   toString(next.shape()));
    }
    return nexts;
  }

  /// From here on, the body's tensors that differ from step to step are of no use.
  void closeBody() {
    GraphRecord& graph = site_.graph();
    llvm::DenseSet<Value> varying = {scan_};
    for (mlir::Operation* op = scan_; op; op = op->getNextNode())
      if (llvm::any_of(op->getOperands(), [&](Value x) { return varying.contains(x); }))
        varying.insert_range(op->getResults());
    graph.stepValues.insert_range(varying);
    for (auto [read, assignment] : graph.standingAssignments)
      if (varying.contains(assignment.value))
        site_.fail("a scan's body cannot assign the state '{}', as BatchNorm does; carry the "
                   "value, or use a layer without running statistics",
                   assignment.state.getSymName().str());
  }

  void unroll(llvm::MutableArrayRef<Value> results) {
    llvm::DenseSet<mlir::Operation*> own;
    for (mlir::Operation* op = scan_; op; op = op->getNextNode())
      own.insert(op);
    const ir::Scans scans(ir::opsBehind(results, &own));
    const llvm::DenseMap<Value, Value> replaced =
        ir::cutIntoSegments(scans.loopOf(scan_.getOperation()), steps_);
    for (Value& result : results)
      result = replaced.at(result);
  }

  OpSite& site_;
  ir::Builder& b_;
  ScanOptions options_;
  bool unrolls_;
  int64_t steps_ = 0;
  ir::ScanOp scan_;
  Value position_;
  llvm::SmallVector<Value> carries_;
};

} // namespace

ScanTensors scanTensors(const ScanTensors& start,
                        const std::function<ScanTensors(const ScanTensors&)>& body,
                        const ScanOptions& options, Here here) {
  if (start.second.empty())
    failAt(here, nullptr,
           "a scan needs an input, which gives its length; `scope.iota(steps)` will do");
  OpSite site(here, start.second);
  ScanBuilder builder(site, options);
  const ScanTensors arguments = builder.begin(start);
  const ScanTensors returned = [&] {
    site.graph().scanPositions.push_back(builder.position());
    const auto leave = llvm::scope_exit([&] { site.graph().scanPositions.pop_back(); });
    return body(arguments);
  }();
  return builder.end(returned);
}

} // namespace ingot::detail
