// An expert is traced once, on placeholders, and vmap batches its ops wherever it is applied.

#include "frontend/graph/experts.h"

#include <ingot/experts.h>

namespace ingot {

using detail::ExpertTrace;
using detail::GraphRecord;
using detail::OpSite;

ExpertTrace::ExpertTrace(OpSite& site, int64_t count)
    : graph_(site.graph()), count_(count),
      start_(mlir::Value(site.constant({}, f32, 0)).getDefiningOp()) {
  if (graph_.expertTrace)
    site.fail("an expert cannot hold experts of its own");
  graph_.expertTrace = this;
}

mlir::Value ExpertTrace::partOf(ir::ReadOp read) const {
  ir::kExperts.set(graph_.symbols.state(read.getState()), count_);
  const mlir::Type type = ir::typeOf(read).clone(ir::shapeOf(read).drop_front());
  const mlir::Value part = graph_.addPlaceholder(type, read.getLoc());
  graph_.batches[part] = read;
  return part;
}

mlir::Value ExpertTrace::batched(mlir::Value value) const {
  return ir::Vmap(start_, count_, graph_.batches).batched(value);
}

Experts stackExperts(const Scope& scope, int64_t count, const Shape& shape, const Expert& expert,
                     Here here) {
  OpSite site(here, scope);
  if (count < 1)
    site.fail("there must be at least 1 expert, not {}", count);
  if (!expert)
    site.fail("the expert is an empty function");
  Shape stacked = shape;
  stacked.insert(stacked.begin(), count);
  site.checkShape(stacked);

  GraphRecord& graph = site.graph();
  const ExpertTrace trace(site, count);
  const mlir::Value input = graph.addPlaceholder(site.typeOf(shape, f32), site.builder().getLoc());
  graph.batches[input] = nullptr;
  const mlir::Value output =
      site.use(expert(scope, detail::Access::tensor(detail::Access::node(scope), input)),
               "an expert's result", {f32});
  for (mlir::Operation* op = trace.start(); op; op = op->getNextNode())
    if (mlir::isa<ir::StepMeanOp>(op))
      site.fail("an expert cannot take a mean over the step");

  return [=, start = trace.start()](const Tensor& x) {
    OpSite call(here, scope);
    const mlir::Value inputs = call.use(x, "the experts' input", {f32});
    if (x.shape() != stacked)
      call.fail("the experts take {}, not {}", toString(stacked), toString(x.shape()));
    if (call.graph().expertTrace)
      call.fail("an expert cannot hold experts of its own");
    // The boundaries make what travels between ranks 16-bit, on any number of them.
    ir::Builder& b = call.builder();
    ir::Vmap vmap(start, count, call.graph().batches);
    vmap.annotates = true;
    vmap.bind(input, b.apply<ir::BoundaryOp>(inputs));
    return call.finish(b.apply<ir::BoundaryOp>(vmap.batched(output)));
  };
}

} // namespace ingot
