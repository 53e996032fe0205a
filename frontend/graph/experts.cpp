// An expert is traced once, on placeholders, and its ops are batched wherever it is applied: by
// vmap for all experts at once, or by a RowMap for rows that each have their own.

#include "frontend/graph/experts.h"

#include "ir/transforms/row_map.h"

#include <ingot/experts.h>

namespace ingot {

using detail::ExpertTrace;
using detail::GraphRecord;
using detail::OpSite;

struct StackedExperts::Trace {
  Scope scope;
  Here here;
  /// The shape of all experts' inputs.
  Shape stacked;
  /// The op before the expert's first.
  mlir::Operation* start;
  mlir::Value input, output;
};

namespace {

void refuseNesting(const OpSite& site) {
  if (site.graph().expertTrace)
    site.fail("an expert cannot hold experts of its own");
}

[[noreturn]] void refuseMixing(const OpSite& site, mlir::Value obstacle) {
  const ir::Origin origin = ir::Origin::of(obstacle.getLoc());
  mlir::Operation* op = obstacle.getDefiningOp();
  site.fail("an expert that drops no token must treat every row alike and by itself, with its "
            "parameters only in linear layers and elementwise; the {} {} at {}:{} does not",
            op ? op->getName().stripDialect().str() : "tensor", ir::describe(ir::shapeOf(obstacle)),
            origin.file, origin.line);
}

} // namespace

ExpertTrace::ExpertTrace(OpSite& site, int64_t count)
    : graph_(site.graph()), count_(count),
      start_(mlir::Value(site.constant({}, f32, 0)).getDefiningOp()) {
  refuseNesting(site);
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

StackedExperts stackExperts(const Scope& scope, int64_t count, const Shape& shape,
                            const Expert& expert, Here here) {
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

  return StackedExperts(std::make_shared<StackedExperts::Trace>(
      StackedExperts::Trace{scope, here, stacked, trace.start(), input, output}));
}

Tensor StackedExperts::operator()(const Tensor& x) const {
  OpSite call(trace_->here, trace_->scope);
  const mlir::Value inputs = call.use(x, "the experts' input", {f32});
  if (x.shape() != trace_->stacked)
    call.fail("the experts take {}, not {}", toString(trace_->stacked), toString(x.shape()));
  refuseNesting(call);
  // The boundaries make what travels between ranks 16-bit, on any number of them.
  ir::Builder& b = call.builder();
  ir::Vmap vmap(trace_->start, trace_->stacked[0], call.graph().batches);
  vmap.annotates = true;
  vmap.bind(trace_->input, b.apply<ir::BoundaryOp>(inputs));
  return call.finish(b.apply<ir::BoundaryOp>(vmap.batched(trace_->output)));
}

Tensor StackedExperts::routed(const Tensor& tokens, const Tensor& choices, Here here) const {
  OpSite call(here, trace_->scope);
  const mlir::Value inputs = call.use(tokens, "the experts' tokens", {f32});
  const mlir::Value chosen = call.use(choices, "the choices of experts", {i32});
  const llvm::ArrayRef<int64_t> traced = ir::shapeOf(trace_->input);
  if (traced.empty() || tokens.rank() == 0 || choices.rank() != 2 ||
      choices.size(0) != tokens.size(0) || ir::shapeOf(inputs).drop_front() != traced.drop_front())
    call.fail("experts of {} need tokens with such rows and choices [tokens,k], not {} and {}",
              toString(traced.vec()), toString(tokens.shape()), toString(choices.shape()));
  refuseNesting(call);
  const int64_t rows = ir::countOf(chosen);
  if (rows > INT32_MAX)
    call.fail("the experts cannot take {} rows", rows);

  ir::Builder& b = call.builder();
  const auto withLeading = [](llvm::ArrayRef<int64_t> leading, mlir::Value value) {
    ir::Dims shape(leading);
    llvm::append_range(shape, ir::shapeOf(value).drop_front());
    return shape;
  };
  const mlir::Value once = b.reshape(inputs, withLeading({tokens.size(0), 1}, inputs));
  const mlir::Value copies = b.reshape(b.broadcast(once, withLeading(choices.shape(), inputs)),
                                       withLeading({rows}, inputs));
  ir::Builder inside = b;
  inside.addAttribute(ir::kRouted);
  ir::RowMap map(trace_->start, trace_->stacked[0], call.graph().batches,
                 b.reshape(chosen, {rows}));
  const mlir::Value results =
      map.map(trace_->output, trace_->input, inside.apply<ir::BoundaryOp>(copies));
  if (!results)
    refuseMixing(call, map.obstacle);
  if (ir::shapeOf(results)[0] != rows)
    call.fail("an expert must give a row for each of its {} rows, not {}", traced[0],
              ir::describe(ir::shapeOf(trace_->output)));
  return call.finish(
      b.reshape(inside.apply<ir::BoundaryOp>(results), withLeading(choices.shape(), results)));
}

bool StackedExperts::isRowWise() const {
  OpSite call(trace_->here, trace_->scope);
  const llvm::ArrayRef<int64_t> traced = ir::shapeOf(trace_->input);
  if (traced.empty() || ir::rankOf(trace_->output) == 0 ||
      ir::shapeOf(trace_->output)[0] != traced[0])
    return false;
  // Nothing uses the ops of this trial, so no entry point gets them.
  ir::RowMap map(trace_->start, trace_->stacked[0], call.graph().batches,
                 call.constant({traced[0]}, i32, 0));
  return map.map(trace_->output, trace_->input, call.constant(traced, f32, 0)) != nullptr;
}

} // namespace ingot
